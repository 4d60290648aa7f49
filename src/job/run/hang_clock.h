// Times how long a node's ranks have waited with no sign of progress, from sample to sample.
#pragma once

#include <map>

#include "job/run/rendezvous.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

class HangClock {
 public:
  // The samples have been through a ProgressTracker. `passed` is the time since the previous
  // samples, without suspensions.
  NodeStatus add(const std::vector<Snapshot>& ranks, Seconds passed);

 private:
  struct Seen {
    std::uint64_t fingerprint = 0;
    bool polls = false;
    Seconds since{0};
  };

  Seconds time_waited(const Snapshot& rank, std::map<int, Seen>& threads);

  std::map<int, Seen> threads_;  // by tid
  Seconds now_{0};
  Seconds last_progress_{0};
  std::uint64_t samples_ = 0;
};

}  // namespace mpiwhy
