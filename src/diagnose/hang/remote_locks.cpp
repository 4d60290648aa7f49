#include "diagnose/hang/remote_locks.h"

#include <map>

namespace mpiwhy {
namespace {

// The waiter needs each of them, so leaving some out makes no false cycle.
constexpr std::size_t kMaxRemoteHolders = 8;

bool lacks_holder(const Thread& thread) {
  const FileWait* wait = thread.file_wait();
  return wait != nullptr && wait->was_searched && wait->wanted && wait->holders.empty();
}

}  // namespace

void join_remote_locks(Job& job) {
  std::multimap<std::uint64_t, std::pair<const Snapshot*, const FileLock*>> by_inode;
  for (const Snapshot& process : job.processes) {
    for (const FileLock& lock : process.file_locks) {
      if (process.rank) by_inode.emplace(lock.inode, std::pair(&process, &lock));
    }
  }
  if (by_inode.empty()) return;
  for (Snapshot& process : job.processes) {
    for (Thread& thread : process.threads) {
      if (!lacks_holder(thread)) continue;
      FileWait& wait = *thread.wait->on_file;
      wait.needs_all = true;
      auto [each, end] = by_inode.equal_range(wait.wanted->inode);
      for (; each != end && wait.holders.size() < kMaxRemoteHolders; ++each) {
        const auto [holder, lock] = each->second;
        const bool is_new = wait.holders.empty() || wait.holders.back().rank != holder->rank;
        if (is_new && holder->host != process.host && holder->job == process.job &&
            lock->is_on_same_file(*wait.wanted) && lock->excludes(*wait.wanted))
          wait.holders.push_back({holder->pid, "", holder->rank});
      }
    }
  }
}

}  // namespace mpiwhy
