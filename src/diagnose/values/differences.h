// Compares variables across the ranks of a job.
#pragma once

#include <span>

#include "snapshot/job.h"

namespace mpiwhy {

// The few variables in which the blamed processes differ from the others, and any that is NaN:
// "`it` is 7 on rank 0, and 8 on ranks 1-63". `frames` are those of the first that is blamed.
std::vector<std::string> differences_of(const Job& job, const std::vector<std::size_t>& blamed,
                                        std::span<const FrameValues> frames);

bool is_tested_nan(const Variable& variable);

// Where nothing has failed: a NaN that a loop's condition tests.
std::optional<std::string> find_nan_in_condition(const Job& job);

}  // namespace mpiwhy
