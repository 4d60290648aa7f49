// The words for the program's variables.
#pragma once

#include <string>

#include "snapshot/values.h"

namespace mpiwhy {

// "7", "null", "not allocated", "of size 4": short, and the same in every rank for an equal value.
// Empty for what cannot be compared between ranks.
std::string brief_value(const Variable& variable);

// "`it` is 7", "`u` has bounds 1:10". `value` is what brief_value() gave.
std::string value_phrase(std::string_view name, std::string_view value);

// "`solver->mesh` is null", "`i` is 11, and `u` has bounds 1:10".
std::string describe(const BadAccess& access);

// "a.c:12".
std::string place_of(const FrameValues& frame);

}  // namespace mpiwhy
