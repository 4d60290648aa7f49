// Adds the ranks on other nodes to a reading.
#pragma once

#include "job/local/collector.h"
#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct RemoteOptions {
  std::vector<Words> launchers;
  std::chrono::seconds timeout{15};  // of a node's silence
};

// A Slurm job, through srun unless there are launchers.
void add_scheduled_job(Collector& collector, const std::string& id, const RemoteOptions& options);

// The user's MPI jobs on the nodes that the launchers reach.
void add_jobs_behind_launchers(Collector& collector, const RemoteOptions& options);

// The rest of the job of a launcher or rank whose share on this node has been added. It does
// nothing if that was all of it.
void add_other_nodes(Collector& collector, int pid, const RemoteOptions& options);

}  // namespace mpiwhy
