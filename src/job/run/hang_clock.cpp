#include "job/run/hang_clock.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxBytesOfChatter = 1U << 16U;

// Between samples a rank may complete any number of calls that no sample finds it in, and a long
// call may move data all the while.
bool has_exchanged_data(const Snapshot& rank) {
  if (!rank.observation) return false;
  const Thread* waiter =
      find_first(rank.threads, [](const Thread& each) { return each.progress.has_own_witness(); });
  if (waiter == nullptr || !waiter->mpi) return rank.observation->has_traffic();
  // This rank is known to wait, so some traffic is no progress: a try for a window's lock writes to
  // shared memory, and a library may send heartbeats.
  return (rank.observation->shared_memory_changed && waiter->mpi->kind != CallKind::kOther) ||
         rank.observation->tcp_bytes > kMaxBytesOfChatter;
}

}  // namespace

// Zero if the rank works.
Seconds HangClock::time_waited(const Snapshot& rank, std::map<int, Seen>& threads) {
  Seconds wait{0};
  bool works = false;
  for (const Thread& thread : rank.threads) {
    if (thread.role != Thread::Role::kProgram) continue;
    Seen seen{thread.fingerprint, thread.mpi && thread.mpi->polls, now_};
    const auto known = threads_.find(thread.tid);
    const Seen* before = known != threads_.end() ? &known->second : nullptr;
    // A loop that polls is outside MPI half of the time, so only a later sample inside a poll can
    // tell. Until then, the thread does not count as waiting.
    if (before != nullptr && before->polls && !thread.mpi) {
      threads[thread.tid] = *before;
      continue;
    }
    const ThreadProgress& progress = thread.progress;
    const bool has_stayed = before != nullptr && before->fingerprint == seen.fingerprint &&
                            (seen.polls || !thread.moved) && !progress.may_have_moved;
    if (has_stayed) {
      seen.since = before->since;
    } else if (thread.mpi || progress.made_call) {
      last_progress_ = now_;
    }
    const bool is_blocked =
        thread.mpi || (thread.wait && (thread.wait->owner || thread.wait->is_for_gpu()));
    if (is_blocked) wait = std::max(wait, now_ - seen.since);
    // A thread that only listens while another computes does not make its rank wait.
    works = works || (!has_stayed && !thread.mpi && (!thread.wait || thread.wait->is_for_gpu()));
    threads[thread.tid] = seen;
  }
  return works ? Seconds(0) : wait;
}

NodeStatus HangClock::add(const std::vector<Snapshot>& ranks, Seconds passed) {
  now_ += passed;
  std::map<int, Seen> threads;
  Seconds longest{0};
  for (const Snapshot& rank : ranks) {
    longest = std::max(longest, time_waited(rank, threads));
    if (has_exchanged_data(rank)) last_progress_ = now_;
  }
  threads_ = std::move(threads);
  return {longest, now_ - last_progress_, ++samples_};
}

}  // namespace mpiwhy
