// Where a job's other nodes are, as far as its processes on this one show it.
#pragma once

#include "job/local/process_table.h"
#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct JobNodes {
  JobSelector selector;
  const Scheduler* scheduler = nullptr;  // null if the job is not known to run under one
  std::string job_id;                    // the scheduler's
  std::optional<int>
      scheduler_launcher;  // the pid of the srun that started the ranks or the daemons

  std::vector<Route> ssh_commands;  // the launcher's own ssh commands, up to their hosts
  Words hosts;  // from the launcher's command line, or else the launcher's own node
  bool points_to_launcher_node = false;
  // Then it has no logins and no hosts: that user must not choose what we run, or where.
  bool is_other_users = false;
};

// From a launcher, a rank, or a script above them.
JobNodes discover_nodes(const ProcessTable& table, int pid);

// Where the launchers and daemons of this job begin on this node.
std::vector<int> launcher_roots(const ProcessTable& table, const std::string& launcher_address);

}  // namespace mpiwhy
