// rank-died and straggler: the ranks that others wait for, and that wait for nobody.
#pragma once

#include <vector>

#include "diagnose/finding.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

// Their summaries hold "{}" where the ranks to blame go. `is_blamed` tells for each process
// whether a cause names it already.
std::vector<Finding> find_stragglers(const JobGraph& graph, const std::vector<bool>& is_blamed);

}  // namespace mpiwhy
