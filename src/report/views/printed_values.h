// Folds what `mpiwhy print` found, for the text and for JSON.
#pragma once

#include "snapshot/job.h"

namespace mpiwhy {

struct ValueGroup {
  Variable variable;
  std::vector<std::size_t> processes;
};

// Equal values are one group. The rarest is first, and those that are unknown come last.
std::vector<ValueGroup> fold_printed_values(const Job& job);

}  // namespace mpiwhy
