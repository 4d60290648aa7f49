#include "run/hang_clock.h"

namespace mpiwhy {

NodeStatus HangClock::add(const std::vector<Snapshot>& ranks, Clock::time_point now) {
  std::map<int, Seen> threads;
  Seconds longest{0};
  for (const Snapshot& rank : ranks) {
    Seconds wait{0};
    bool works = false;
    for (const Thread& thread : rank.threads) {
      if (thread.role != Thread::Role::kProgram) continue;
      Seen seen{thread.fingerprint, thread.mpi.has_value(), thread.mpi && thread.mpi->polls, now};
      const auto known = threads_.find(thread.tid);
      const Seen* before = known != threads_.end() ? &known->second : nullptr;
      // A loop that polls is outside MPI half of the time, so only a later poll can tell. Until
      // then, it is not taken to wait.
      if (before != nullptr && before->polls && !seen.is_in_mpi) {
        threads[thread.tid] = *before;
        continue;
      }
      const bool has_stayed =
          before != nullptr && before->fingerprint == seen.fingerprint && !thread.moved;
      if (has_stayed) {
        seen.since = before->since;
      } else if (seen.is_in_mpi || (before != nullptr && before->is_in_mpi)) {
        last_progress_ = now;
      }
      const bool is_blocked =
          thread.mpi || (thread.wait && (thread.wait->owner || thread.wait->is_for_gpu()));
      if (is_blocked) wait = std::max<Seconds>(wait, now - seen.since);
      // A thread that only listens while another computes does not make its rank wait.
      works = works || (!has_stayed && !thread.mpi && (!thread.wait || thread.wait->is_for_gpu()));
      threads[thread.tid] = seen;
    }
    if (!works) longest = std::max(longest, wait);
  }
  threads_ = std::move(threads);
  return {longest, now - last_progress_, ++samples_};
}

}  // namespace mpiwhy
