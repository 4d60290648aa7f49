// Finds ranks that run without our library, so that the user hears of it before they crash.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "job/run/process_registry.h"
#include "job/run/settings.h"
#include "preload/hold/protocol.h"

namespace mpiwhy {

class UnmonitoredSearch {
 public:
  // A process has started, and may start others. Searches are frequent then, and grow rarer.
  void note_start(const ProcessRegistry& processes, int pid, const preload::Event& registration);
  Clock::time_point due_at() const { return due_at_; }

  // Searches the registered processes, the launcher and their descendants. Returns a warning for
  // the first rank that is not monitored.
  std::optional<std::string> search(const ProcessRegistry& processes, std::optional<int> launcher);

  // Returns a warning for a rank whose container has ended before anything in it registered. A
  // search may be too late for that. It waits until `listener` has no more to tell.
  std::optional<std::string> check_containers(const ProcessRegistry& processes, int listener);

 private:
  std::optional<std::string> look_at(const ProcessEntry& entry, bool is_rank, bool is_registered,
                                     std::vector<int>& below);
  bool has_lasted(int pid);

  std::map<int, int> silent_containers_;  // their ranks, by their starters' pids
  bool has_warned_ = false;
  std::set<int> monitored_ranks_;                   // Their children are no ranks.
  std::map<int, Clock::time_point> first_seen_at_;  // of processes that may yet load our library
  Clock::time_point due_at_ = Clock::now();
  Clock::time_point rested_at_ = Clock::now();
  Clock::duration pause_{};
};

}  // namespace mpiwhy
