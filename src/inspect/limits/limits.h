// What a process uses of its memory limits, from /proc and its cgroup.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/surroundings.h"
#include "target/target.h"

namespace mpiwhy {

// The address space, the data size and the number of mappings. A core shows only the use.
std::vector<Limit> own_limits(const ProcessState& state);

std::optional<Limit> node_limit();

// A process's memory cgroup, of either version.
class Cgroup {
 public:
  static std::optional<Cgroup> of(int pid);

  const std::string& name() const { return name_; }

  // The limit with the least room, among this cgroup and its ancestors. The present use leaves out
  // what the kernel can reclaim; the peak does not.
  enum class When { kNow, kAtPeak };
  std::optional<Limit> limit(When when) const;

  // The whole node's count, where the cgroup keeps none.
  std::uint64_t oom_kills() const;

 private:
  std::string name_;
  std::string mount_;
  bool is_unified_ = false;
};

// The pids that the OOM killer has chosen, the latest last. Empty if we may not read its log.
std::vector<int> oom_victims_in_kernel_log();

}  // namespace mpiwhy
