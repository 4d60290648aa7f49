// Checked reads from a block of untrusted bytes.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

namespace mpiwhy {

using Bytes = std::span<const char>;
using Buffer = std::span<char>;

// As much of [offset, offset + size) as exists.
inline Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t size = UINT64_MAX) {
  if (offset >= bytes.size()) return {};
  const std::uint64_t left = bytes.size() - offset;
  return bytes.subspan(offset, size < left ? size : left);
}

template <typename T>
std::optional<T> load(Bytes bytes, std::uint64_t offset = 0) {
  static_assert(std::is_trivially_copyable_v<T>);
  const Bytes part = slice(bytes, offset, sizeof(T));
  if (part.size() != sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, part.data(), sizeof(T));
  return value;
}

inline std::string_view as_text(Bytes bytes) { return {bytes.data(), bytes.size()}; }

// The text at offset, up to its terminator or the end of the block.
inline std::string_view load_string(Bytes bytes, std::uint64_t offset = 0) {
  const std::string_view rest = as_text(slice(bytes, offset));
  return rest.substr(0, rest.find('\0'));
}

template <typename T>
Buffer buffer_of(T& object) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<char*>(&object), sizeof(T)};
}

template <typename T>
Bytes bytes_of(const T& object) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&object), sizeof(T)};
}

}  // namespace mpiwhy
