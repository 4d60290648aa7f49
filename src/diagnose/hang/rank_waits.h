// Which threads make their ranks wait, and for whom.
#pragma once

#include <vector>

#include "diagnose/diagnosis.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

// The threads that wait in an operation or in NCCL, except in ranks where another thread works.
WaitGraph::Nodes waiting_threads(const JobGraph& graph);

// Who waits in which call for whom, the largest group first.
std::vector<RankWait> rank_waits(const JobGraph& graph);

std::vector<ThreadWait> thread_waits(const JobGraph& graph);

}  // namespace mpiwhy
