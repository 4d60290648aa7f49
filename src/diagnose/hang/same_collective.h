// collective-mismatch where all are in the same call, but rounds apart or with unlike arguments.
#pragma once

#include <vector>

#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

// A summary has {} for the ranks to blame.
std::vector<Finding> find_mismatches_in_same_call(const JobGraph& graph);

}  // namespace mpiwhy
