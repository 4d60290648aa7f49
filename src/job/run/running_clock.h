// The time for which this process has run. A scheduler or a Ctrl-Z may suspend a whole job for
// hours, and nobody has been silent or stuck for that long.
#pragma once

#include <algorithm>

#include "job/run/settings.h"

namespace mpiwhy {

class RunningClock {
 public:
  // Call this several times a second. A longer gap counts as one second.
  void tick(bool is_suspended = false, Clock::time_point real = Clock::now()) {
    constexpr Seconds kMaxGap{1};
    if (!is_suspended) elapsed_ += std::min<Seconds>(real - ticked_at_, kMaxGap);
    ticked_at_ = real;
  }

  // As of the last tick.
  Seconds now() const { return elapsed_; }

 private:
  Clock::time_point ticked_at_ = Clock::now();
  Seconds elapsed_{0};
};

}  // namespace mpiwhy
