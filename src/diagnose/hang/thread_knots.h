// The summary and the fix for a knot of threads that are in no operation on a group.
#pragma once

#include "diagnose/finding.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

void explain_thread_knot(const JobGraph& graph, const WaitGraph::Nodes& threads, Finding& finding);

}  // namespace mpiwhy
