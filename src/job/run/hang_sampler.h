// Samples a node's ranks at intervals, for --hang-after.
#pragma once

#include "job/local/progress_tracker.h"
#include "job/local/sampler.h"
#include "job/run/hang_clock.h"

namespace mpiwhy {

class HangSampler {
 public:
  explicit HangSampler(Seconds period) : period_(period) {}

  // To be called once in each period. Time in which the job or we were suspended does not count.
  NodeStatus sample(const std::vector<int>& pids);

 private:
  Seconds period_;
  Sampler sampler_;
  ProgressTracker tracker_;
  HangClock clock_;
  Clock::time_point sampled_at_ = Clock::now();
  bool was_suspended_ = false;
};

}  // namespace mpiwhy
