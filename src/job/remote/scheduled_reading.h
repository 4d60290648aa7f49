// Reads the nodes of a scheduler's job, trying one way onto them after another.
#pragma once

#include "job/remote/fan_out.h"
#include "job/remote/scheduler.h"

namespace mpiwhy {

// Each way is tried for the nodes that those before it did not reach.
NodeResults read_job_nodes(const Words& nodes, const std::vector<Way>& ways, NodeRequest request,
                           const Progress& progress);

}  // namespace mpiwhy
