// Adds the ranks on other nodes to a Collector.
#pragma once

#include "job/local/collector.h"
#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct RemoteOptions {
  std::vector<Words> launchers;
  std::chrono::seconds timeout{15};  // how long a node may be silent
};

// Reads a scheduler's job, through the scheduler's own launcher unless `options` names others.
void add_scheduled_job(Collector& collector, const std::string& id, const RemoteOptions& options);

// The user's MPI jobs on the nodes that the launchers reach.
void add_jobs_behind_launchers(Collector& collector, const RemoteOptions& options);

// After add_job(pid): reads the job's other nodes. Does nothing if the whole job is on this node.
void add_other_nodes(Collector& collector, int pid, const RemoteOptions& options);

}  // namespace mpiwhy
