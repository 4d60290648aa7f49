// Times how long a node's ranks have waited in the same calls, from one light sample to the next.
#pragma once

#include <map>

#include "model/snapshot.h"
#include "run/meeting_place.h"

namespace mpiwhy {

class HangClock {
 public:
  explicit HangClock(Clock::time_point start) : last_progress_(start) {}

  NodeStatus add(const std::vector<Snapshot>& ranks, Clock::time_point now);

 private:
  struct Seen {
    std::uint64_t fingerprint = 0;
    bool is_in_mpi = false;
    bool polls = false;
    Clock::time_point since;
  };

  std::map<int, Seen> threads_;  // by tid
  Clock::time_point last_progress_;
  std::uint64_t samples_ = 0;
};

}  // namespace mpiwhy
