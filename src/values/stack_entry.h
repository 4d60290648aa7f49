// The numbers on the stack of a DWARF expression, and their arithmetic.
#pragma once

#include <cstdint>

#include "image/dwarf_scopes.h"

namespace mpiwhy {

struct StackEntry {
  enum class Kind : std::uint8_t { kGeneric, kSigned, kUnsigned, kFloat };

  std::uint64_t bits = 0;
  Kind kind = Kind::kGeneric;
  std::uint64_t size = sizeof bits;

  // All of these throw for a type or an operation that is not supported.
  static StackEntry of_type(Dwarf_Die& base_type, std::uint64_t bits);
  StackEntry converted_to(StackEntry model) const;
  StackEntry apply(unsigned operation) const;
  StackEntry apply(unsigned operation, StackEntry right) const;

 private:
  std::int64_t as_signed() const;
  double as_float() const;
  StackEntry with(std::uint64_t number) const;
  StackEntry with(double number) const;
};

}  // namespace mpiwhy
