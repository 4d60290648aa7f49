// The processes of a run on this node, from their registration until they end.
#pragma once

#include <poll.h>

#include <map>
#include <set>
#include <vector>

#include "base/file.h"
#include "inspect/limits/limits.h"
#include "job/local/process_table.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// Whether a running MPI program has started this process, which has only inherited its rank.
bool is_started_by_rank(const ProcessEntry& entry);

class ProcessRegistry {
 public:
  void add(int pid);
  bool is_empty() const { return processes_.empty(); }
  bool has_ranks() const;
  bool has(int pid) const { return processes_.contains(pid); }
  bool is_rank(int pid) const;  // at the time of its registration
  std::vector<int> pids() const;

  // The pid of the launcher or daemon that has started a rank, which tells a script's jobs apart.
  // It is 0 for a process without a rank.
  int launcher_of(const ProcessEntry& entry) const;
  std::set<int> launchers() const;

  // The processes with MPI loaded, or failing that all with a rank's variables. They are read anew.
  std::vector<ProcessEntry> ranks() const;

  // Adds descriptors that become readable when a process ends, if the kernel has pidfds.
  void add_exit_polls(std::vector<pollfd>& waits) const;

  // sweep() forgets the processes that have ended, and returns the OOM killer's victims among them.
  struct Victim {
    Snapshot process;
    int launcher = 0;
  };
  std::vector<Victim> sweep();

  void kill_ranks() const;

 private:
  struct Process {
    RankIdentity identity;
    Descriptor handle;  // a pidfd
    std::optional<Cgroup> cgroup;
    int launcher = 0;  // kept, since a rank may outlive it
  };

  static bool has_ended(int pid, const Process& process);
  std::optional<Snapshot> as_oom_victim(int pid, const Process& process);

  std::map<int, Process> processes_;
  std::map<std::string, std::uint64_t> oom_kills_;  // the kills that are accounted for, by cgroup
};

}  // namespace mpiwhy
