// Literals, arithmetic and comparisons. Whole numbers have 64 bits here, whatever their types.
#pragma once

#include "values/value.h"

namespace mpiwhy {

// All of these throw if the operation makes no sense.
Value literal_number(std::string_view text, const Activation& call);
Value negated(const Value& operand);
bool is_true(const Value& operand);
Value combined(std::string_view sign, const Value& left, const Value& right);

}  // namespace mpiwhy
