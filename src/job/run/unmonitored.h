// Finds ranks that run without our library, so that the user hears of it before they crash.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "job/run/process_registry.h"
#include "job/run/settings.h"

namespace mpiwhy {

// The warning for a rank whose process is env, and is about to drop our variables.
std::string cleared_environment_warning(const ProcessEntry& rank);

class UnmonitoredSearch {
 public:
  // A process has started, and may start others. Searches are frequent then, and grow rarer.
  void note_start();
  Clock::time_point due_at() const { return due_at_; }

  // Searches the registered processes, the launcher and their descendants. Returns a warning for
  // the first rank that is not monitored.
  std::optional<std::string> search(const ProcessRegistry& processes, std::optional<int> launcher);

 private:
  std::optional<std::string> look_at(int pid, bool is_rank, std::vector<int>& below);

  std::set<int> monitored_ranks_;                   // Their children are no ranks.
  std::map<int, Clock::time_point> first_seen_at_;  // of processes that may yet load our library
  Clock::time_point due_at_ = Clock::now();
  Clock::time_point rested_at_ = Clock::now();
  Clock::duration pause_{};
};

}  // namespace mpiwhy
