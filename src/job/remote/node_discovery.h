// Finds a job's other nodes from its processes on this node.
#pragma once

#include "job/local/process_table.h"
#include "job/remote/scheduler.h"

namespace mpiwhy {

struct JobNodes {
  JobSelector selector;
  const Scheduler* scheduler = nullptr;   // null if the job is not known to run under one
  std::string job_id;                     // the scheduler's
  Environment environment;                // of the process that gave those; empty if not ours
  std::optional<int> scheduler_launcher;  // pid of the srun or flux run that started the job

  std::vector<Route> ssh_commands;  // the launcher's own ssh commands, up to their hosts
  Words hosts;  // from the launcher's command line, or else the launcher's own node
  bool points_to_launcher_node = false;
  bool may_be_subtree = false;  // Those nodes may be only a branch of the launcher's tree.
  // The launcher runs here, and gave ranks to this node that are no longer there.
  bool has_lost_own_ranks = false;
  bool lacks_size = false;  // The launcher does not tell its ranks how many they are.
  // Another user's job gets no ssh commands and no hosts: that user must not choose what we run, or
  // where.
  bool is_other_users = false;
};

// `pid` is a launcher, a rank, or a script that has started them.
JobNodes discover_nodes(const ProcessTable& table, int pid);

// The pids of the topmost launchers and daemons on this node that belong to this address.
std::vector<int> launcher_roots(const ProcessTable& table, const std::string& launcher_address);

}  // namespace mpiwhy
