// Names the holder and the fix for a knot in which a rank waits for a lock on a window.
#pragma once

#include <optional>

#include "diagnose/finding.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

// `threads` are those of the knot that wait in an operation. Nothing if none waits for such a lock.
std::optional<Finding> explain_window_lock(const JobGraph& graph, const WaitGraph::Nodes& threads);

}  // namespace mpiwhy
