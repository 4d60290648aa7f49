// collective-mismatch where all are in the same call, but the recorder shows them rounds apart.
#pragma once

#include <vector>

#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

// A summary has {} for the ranks to blame.
std::vector<Finding> find_ranks_out_of_step(const JobGraph& graph);

}  // namespace mpiwhy
