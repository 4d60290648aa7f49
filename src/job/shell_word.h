// Passes a JSON value as one word of hexadecimal digits, which no launcher or shell will alter.
#pragma once

#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace mpiwhy {

// Nothing unless the text is pairs of hexadecimal digits.
inline std::optional<std::string> from_hexadecimal(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    unsigned char byte = 0;
    if (std::from_chars(text.data(), text.data() + 2, byte, 16).ptr != text.data() + 2)
      return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

// The value goes as CBOR, because JSON text cannot hold a path that is not UTF-8.
inline std::string to_shell_word(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return in_hexadecimal(bytes);
}

// Throws a nlohmann::json::exception if the word is not one of to_shell_word().
inline nlohmann::json from_shell_word(std::string_view word) {
  return nlohmann::json::from_cbor(from_hexadecimal(word).value_or(""));
}

}  // namespace mpiwhy
