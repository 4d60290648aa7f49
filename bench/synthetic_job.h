// Synthetic jobs of any size, for the scale benchmark and the tests. No process stands behind them.
// docs/benchmarks.md says what a rank holds.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "snapshot/job.h"

namespace mpiwhy {

std::vector<std::string_view> synthetic_shapes();

// Not yet diagnosed. Throws if there is no such shape, or if the size is odd or below 4.
Job synthetic_job(std::string_view shape, int size);
// The same job, one node at a time.
void for_each_synthetic_node(std::string_view shape, int size,
                             const std::function<void(Job)>& visit);

// The one that goes wrong, in the shapes that have just one.
constexpr int odd_rank_of(int size) { return size * 3 / 7; }

}  // namespace mpiwhy
