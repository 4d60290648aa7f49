// Turns a value into the plain facts that a snapshot holds of it.
#pragma once

#include "snapshot/values.h"
#include "values/evaluator.h"

namespace mpiwhy {

enum class Thoroughness : std::uint8_t {
  kSummary,  // of an array only its extent and whether it starts with a NaN; nothing of a record
  kBrief,    // also their first elements
  kWhole,
};

// What cannot be read gives a variable that is unknown. Only NotInScope is thrown.
Variable read_expression(const Evaluator& evaluator, const Expression& expression,
                         Thoroughness thoroughness);

// Whether arithmetic gives such a NaN. Memory that was never set may look like another kind.
bool is_computed_nan(Bytes number);

}  // namespace mpiwhy
