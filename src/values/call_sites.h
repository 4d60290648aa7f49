// Finds what a caller passed, where an optimized function has not kept its argument.
#pragma once

#include "values/activation.h"

namespace mpiwhy {

struct PassedValue {
  Dwarf_Attribute value;  // an expression, for the caller's frame
  Activation caller;
};

// Both throw unless the caller is seen to have called this very function, with no tail call
// between.
PassedValue find_passed(const Activation& callee, std::uint64_t register_number);
PassedValue find_passed(const Activation& callee, const Dwarf_Die& parameter);

std::optional<std::uint64_t> register_named_by(const Dwarf_Op& operation);

}  // namespace mpiwhy
