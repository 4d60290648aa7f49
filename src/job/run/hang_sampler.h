// For --hang-after: samples a node's ranks, and times how long they have waited without progress.
#pragma once

#include <map>

#include "job/local/sampler.h"
#include "job/run/rendezvous.h"

namespace mpiwhy {

class HangSampler {
 public:
  explicit HangSampler(Seconds period) : period_(period) {}

  // To be called once in each period. Time in which the job or we were suspended does not count.
  NodeStatus sample(const std::vector<int>& pids);

 private:
  struct Seen {
    std::uint64_t fingerprint = 0;
    bool polls = false;
    Seconds since{0};
  };

  Seconds time_waited(const Snapshot& rank, std::map<int, Seen>& threads);

  Seconds period_;
  Sampler sampler_;
  ProgressTracker tracker_;
  std::map<int, Seen> threads_;  // by tid
  Seconds now_{0};               // without suspensions
  Seconds last_progress_{0};
  std::uint64_t samples_ = 0;
  Clock::time_point sampled_at_ = Clock::now();
  bool was_suspended_ = false;
};

}  // namespace mpiwhy
