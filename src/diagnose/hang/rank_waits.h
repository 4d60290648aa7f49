// Which threads make their ranks wait, and for whom.
#pragma once

#include <vector>

#include "diagnose/diagnosis.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

// A thread that only listens while the rest of its rank works does not make that rank wait.
WaitGraph::Nodes waiting_threads(const JobGraph& graph);

// Who waits in which call for whom, the largest group first.
std::vector<RankWait> rank_waits(const JobGraph& graph);

std::vector<ThreadWait> thread_waits(const JobGraph& graph);

}  // namespace mpiwhy
