#include "job/local/file_holders.h"

#include <map>
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/threads/open_files.h"
#include "job/local/process_table.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr int kMaxParentsFollowed = 16;

// By base name, since a container may have the file under another folder.
using OpenedByName = std::multimap<std::string, OpenedFile, std::less<>>;

OpenedByName opened_with_names(const std::set<std::string, std::less<>>& names) {
  OpenedByName found;
  const auto is_wanted = [&](const std::string& path) { return names.contains(base_name(path)); };
  for (const OpenedFile& each : search_node_for(is_wanted))
    found.emplace(base_name(each.path), each);
  return found;
}

class HolderSearch {
 public:
  HolderSearch(const std::vector<Snapshot*>& processes, std::vector<ListedLock> listed,
               OpenedByName opened)
      : listed_(std::move(listed)), opened_(std::move(opened)) {
    for (const Snapshot* each : processes) by_pid_[each->pid] = each;
  }

  void complete(const Snapshot& waiter, const std::string& path, FileWait& wait) const {
    std::set<int> pids;
    if (wait.kind == FileWait::Kind::kLock) {
      pids = lock_holders(waiter.pid, *wait.wanted, wait.needs_all);
    } else {
      for (const OpenedFile* each : opened_as(path)) {
        const bool is_other_end =
            wait.kind == FileWait::Kind::kData ? each->file.can_write : each->file.can_read;
        if (is_other_end && each->path == path) pids.insert(each->pid);
      }
    }
    wait.was_searched = true;
    wait.is_own = pids == std::set{waiter.pid};
    for (const int pid : pids) {
      const auto status = procfs::status(pid, pid);
      if (!status) continue;
      const auto known = by_pid_.find(pid);
      const bool is_of_job = known != by_pid_.end() && known->second->job == waiter.job;
      wait.holders.push_back({pid, status->name, is_of_job ? known->second->rank : std::nullopt,
                              status->state == 'T',
                              is_of_job ? std::nullopt : rank_that_started(pid, waiter)});
    }
  }

 private:
  // A program that was sent to the background has lost its parent, but not its variables.
  std::optional<int> rank_that_started(int pid, const Snapshot& waiter) const {
    const auto entry = read_process(pid);
    if (!entry || entry->has_mpi) return std::nullopt;
    int parent = entry->parent;
    for (int depth = 0; parent > 1 && depth < kMaxParentsFollowed; ++depth) {
      const auto known = by_pid_.find(parent);
      if (known != by_pid_.end() && known->second->job == waiter.job) return known->second->rank;
      parent = procfs::status_of(parent).parent;
    }
    return !waiter.job.empty() && entry->identity.job == waiter.job ? entry->identity.rank
                                                                    : std::nullopt;
  }

  std::vector<const OpenedFile*> opened_as(const std::string& path) const {
    std::vector<const OpenedFile*> found;
    const auto [first, end] = opened_.equal_range(base_name(path));
    for (auto each = first; each != end; ++each) found.push_back(&each->second);
    return found;
  }

  std::set<int> lock_holders(int waiter, const FileLock& wanted, bool& needs_all) const {
    // A process's record locks never block each other.
    const auto blocks = [&](const FileLock& held, int pid) {
      const bool is_own_record = pid == waiter && held.kind == FileLock::Kind::kPosix &&
                                 wanted.kind == FileLock::Kind::kPosix;
      return held.inode == wanted.inode && held.excludes(wanted) && !is_own_record;
    };
    std::set<int> pids;
    bool are_records = true;
    const std::vector<const OpenedFile*> files = opened_as(wanted.path);
    const auto own_descriptors =
        std::count_if(files.begin(), files.end(), [&](const OpenedFile* each) {
          return each->pid == waiter && each->file.inode == wanted.inode;
        });
    for (const OpenedFile* each : files) {
      // Through its only descriptor, it has got the lock since its thread was read.
      if (each->pid == waiter && own_descriptors == 1) continue;
      for (const FileLock& held : each->file.locks) {
        if (!blocks(held, each->pid)) continue;
        pids.insert(each->pid);
        are_records = are_records && held.kind == FileLock::Kind::kPosix;
      }
    }
    // Processes that share an open file share its locks, and any of them may release those.
    needs_all = are_records;
    if (!pids.empty()) return pids;
    // Another user's files are hidden, as is a file that its holder knows by another name.
    const ListedLock* request = find_first(listed_, [&](const ListedLock& each) {
      return each.is_request && each.lock.inode == wanted.inode &&
             (each.pid == waiter || each.lock.kind == FileLock::Kind::kOpenFile);
    });
    for (const ListedLock& each : listed_) {
      if (request != nullptr && !each.is_request && each.device == request->device &&
          each.pid > 0 && blocks(each.lock, each.pid))
        pids.insert(each.pid);
    }
    needs_all = false;
    return pids;
  }

  std::vector<ListedLock> listed_;
  OpenedByName opened_;
  std::map<int, const Snapshot*> by_pid_;
};

// The kernel lists no request for a lock that is only tried. But the file is open, and another
// program has locked it. Ranks that hold it are found by the rule for polled locks.
void find_polled_lock(const Snapshot& process, const std::vector<Snapshot*>& ranks,
                      const std::vector<ListedLock>& listed, Wait& wait) {
  for (const auto& [descriptor, path] : list_open_files(process.pid)) {
    const auto file =
        path.starts_with('/') ? read_open_file(process.pid, descriptor) : std::nullopt;
    const ListedLock* held = find_first(listed, [&](const ListedLock& each) {
      return file && each.lock.inode == file->inode && each.lock.is_exclusive && !each.is_request &&
             each.pid > 0 && each.device == device_of(process.pid, *file) &&
             !any_of(ranks, [&](const Snapshot* rank) { return rank->pid == each.pid; });
    });
    if (held == nullptr) continue;
    const procfs::Status status = procfs::status_of(held->pid);
    wait.file = path;
    wait.on_file =
        FileWait{.was_searched = true,
                 .holders = {{held->pid, status.name, std::nullopt, status.state == 'T'}}};
    return;
  }
}

// A helper thread that reads a pipe is only idle.
bool has_holders_to_find(const Thread& thread) {
  const FileWait* wait = thread.file_wait();
  if (wait == nullptr || thread.role != Thread::Role::kProgram) return false;
  return wait->kind == FileWait::Kind::kLock ? wait->wanted && wait->wanted->inode != 0
                                             : !wait->is_for_opening();
}

}  // namespace

void find_file_holders(const std::vector<Snapshot*>& processes) {
  const auto wants_lock = [](const Thread& each) {
    return each.lock_polling_library() ||
           (has_holders_to_find(each) && each.file_wait()->kind == FileWait::Kind::kLock);
  };
  const bool any_wants_lock =
      any_of(processes, [&](const Snapshot* each) { return any_of(each->threads, wants_lock); });
  std::vector<ListedLock> listed = any_wants_lock ? list_locks() : std::vector<ListedLock>();
  std::set<std::string, std::less<>> names;
  for (Snapshot* process : processes) {
    process->file_locks = locks_held_by(process->pid);
    for (Thread& thread : process->threads) {
      if (thread.lock_polling_library())
        find_polled_lock(*process, processes, listed, *thread.wait);
      if (has_holders_to_find(thread)) names.emplace(base_name(*thread.wait->file));
    }
  }
  if (names.empty()) return;
  const HolderSearch search(processes, std::move(listed), opened_with_names(names));
  for (Snapshot* process : processes) {
    for (Thread& thread : process->threads) {
      if (has_holders_to_find(thread))
        search.complete(*process, *thread.wait->file, *thread.wait->on_file);
    }
  }
}

}  // namespace mpiwhy
