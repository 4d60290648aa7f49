// Addresses in the target get their own type, so that none is dereferenced by accident.
#pragma once

#include <fmt/core.h>

#include <compare>
#include <cstdint>

namespace mpiwhy {

inline constexpr std::uint64_t kPageSize = 4096;
inline constexpr std::uint64_t kWordSize = 8;
inline constexpr std::uint64_t kHalfWord = 4;

// Arithmetic wraps, as it does in the target.
class Address {
 public:
  constexpr Address() = default;
  constexpr explicit Address(std::uint64_t value) : value_(value) {}

  constexpr std::uint64_t value() const { return value_; }
  constexpr bool is_null() const { return value_ == 0; }
  constexpr bool is_aligned(std::uint64_t to) const { return value_ % to == 0; }
  constexpr Address align_down(std::uint64_t to) const { return Address(value_ - value_ % to); }
  constexpr Address align_up(std::uint64_t to) const { return (*this + (to - 1)).align_down(to); }

  constexpr Address operator+(std::uint64_t bytes) const { return Address(value_ + bytes); }
  constexpr Address operator-(std::uint64_t bytes) const { return Address(value_ - bytes); }
  constexpr std::uint64_t operator-(Address other) const { return value_ - other.value_; }
  constexpr Address& operator+=(std::uint64_t bytes) { return *this = *this + bytes; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the 0 in a comparison for a pointer
  constexpr auto operator<=>(const Address&) const = default;

 private:
  std::uint64_t value_ = 0;
};

// The addresses from start up to, but not including, end.
struct Range {
  Address start;
  Address end;

  constexpr bool contains(Address address) const { return start <= address && address < end; }
  constexpr std::uint64_t size() const { return end > start ? end - start : 0; }
};

}  // namespace mpiwhy

template <>
struct fmt::formatter<mpiwhy::Address> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(mpiwhy::Address address, format_context& context) {
    // Not format_to: Clang and GCC mangle its name in fmt 9 differently, so it may not link.
    auto out = context.out();
    for (const char letter : fmt::format("{:#x}", address.value())) *out++ = letter;
    return out;
  }
};
