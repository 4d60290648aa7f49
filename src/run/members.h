// The processes of a run on this node, from their greeting to their end.
#pragma once

#include <poll.h>

#include <map>
#include <vector>

#include "base/file.h"
#include "collect/process_table.h"
#include "inspect/surroundings/limits.h"
#include "model/snapshot.h"

namespace mpiwhy {

class Members {
 public:
  void add(int pid);
  bool is_empty() const { return members_.empty(); }
  bool has_ranks() const;

  // Read anew. Those with MPI loaded; failing that, all that have a rank's variables.
  std::vector<ProcessEntry> ranks() const;

  // These become readable when a member ends, where the kernel offers that.
  void add_ends_to(std::vector<pollfd>& waits) const;

  // Forgets those that have ended. Returns the ones that the OOM killer chose.
  std::vector<Snapshot> sweep();

  void kill_ranks() const;

 private:
  struct Member {
    RankIdentity identity;
    Descriptor handle;  // a pidfd
    std::optional<Cgroup> cgroup;
  };

  static bool has_ended(int pid, const Member& member);
  std::optional<Snapshot> as_oom_victim(int pid, const Member& member);

  std::map<int, Member> members_;
  std::map<std::string, std::uint64_t> oom_kills_;  // that are accounted for, by cgroup
};

}  // namespace mpiwhy
