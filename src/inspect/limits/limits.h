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

  // The file that counts its OOM kills: its own, an ancestor's, or else the whole node's. Counts of
  // different files cannot be compared.
  std::string oom_counter() const;

 private:
  std::string name_;
  std::string mount_;
  bool is_unified_ = false;
};

// Nothing if the file has gone with its cgroup.
std::optional<std::uint64_t> read_oom_counter(const std::string& path);

// The pids that the OOM killer has chosen, the latest last. Empty if we may not read its log.
std::vector<int> oom_victims_in_kernel_log();

}  // namespace mpiwhy
