// Reads the binding and the memory of live processes, and measures how they get on with the
// processors that they have.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

void read_resources(const std::vector<Snapshot*>& processes);

class ResourceWatch {
 public:
  // Their resources must have been read.
  explicit ResourceWatch(std::vector<Snapshot*> processes);

  // Gives each process its use of processors since then.
  void finish();

 private:
  struct ThreadTimes {
    std::uint64_t ran = 0;  // nanoseconds
    std::uint64_t queued = 0;
  };
  struct ProcessorTimes {
    std::uint64_t idle = 0;  // ticks
    std::uint64_t total = 0;
  };
  struct Quota {
    int percent = 0;
    std::uint64_t throttled = 0;  // periods
  };
  struct Reading {
    std::chrono::steady_clock::time_point at;
    std::map<int, ThreadTimes> threads;  // by tid
    std::map<int, ProcessorTimes> processors;
    std::map<std::string, Quota> quotas;  // by the cgroup's folder
  };

  Reading read() const;
  std::optional<ProcessorUse> use_of(const Snapshot& process, const Reading& last) const;

  std::vector<Snapshot*> processes_;
  std::map<int, std::vector<std::string>> cgroups_;  // by pid: its own folder, and those above
  Reading first_;
};

}  // namespace mpiwhy
