#include "store/difference.h"

#include <algorithm>

namespace mpiwhy::difference {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '%' || static_cast<unsigned char>(letter) > INT8_MAX) {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    } else {
      result += letter;
    }
  }
  return result;
}

std::string unescaped(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = text[at] == '%' ? parse_number(text.substr(at + 1, 2), 16) : std::nullopt;
    result += byte ? static_cast<char>(*byte) : text[at];
    if (byte) at += 2;
  }
  return result;
}

void expect(bool holds) {
  if (!holds) throw Error("a value is of the wrong kind");
}

std::uint64_t number_in(std::string_view text) {
  const auto number = parse_literal(text);
  expect(number.has_value());
  return *number;
}

std::size_t index_in(const std::vector<std::string_view>& names, const Json& name) {
  const auto found = std::find(names.begin(), names.end(), name.get_ref<const std::string&>());
  expect(found != names.end());
  return found - names.begin();
}

}  // namespace mpiwhy::difference
