#include "job/local/awaited_children.h"

#include <sys/syscall.h>

#include <map>

#include "base/containers.h"
#include "base/file.h"
#include "inspect/threads/open_files.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxChildren = 64;
constexpr int kMaxShells = 8;

bool waits_for_any_child(const Thread& thread) {
  return thread.role == Thread::Role::kProgram && thread.wait && thread.wait->is_for_child();
}

// Of a process that has one thread, since any other could go on.
std::optional<procfs::Sleep> sleep_of_whole(int pid) {
  return procfs::list_threads(pid).size() == 1 ? procfs::sleep_of(pid, pid) : std::nullopt;
}

class ChildSearch {
 public:
  ChildSearch() {
    for (const int pid : numbered_entries("/proc")) {
      if (const auto status = procfs::status(pid, pid))
        children_[status->parent].push_back(*status);
    }
  }

  std::vector<ChildProcess> awaited_by(int parent, std::optional<int> only) {
    std::vector<ChildProcess> found;
    for (const procfs::Status& child : children_[parent]) {
      if (only && child.inner_tid != only) continue;
      // A child that has ended is about to end the wait.
      if (child.has_ended() || found.size() == kMaxChildren) return {};
      found.push_back(describe_child(parent, past_shells(child)));
    }
    return found;
  }

 private:
  procfs::Status past_shells(procfs::Status child) {
    for (int depth = 0; depth < kMaxShells; ++depth) {
      const auto sleep = child.state == 'S' ? sleep_of_whole(child.pid) : std::nullopt;
      const std::vector<procfs::Status>& its = children_[child.pid];
      if (!sleep || sleep->system_call != SYS_wait4 || its.size() != 1) break;
      child = its.front();
    }
    return child;
  }

  ChildProcess describe_child(int parent, const procfs::Status& status) const {
    ChildProcess child{status.pid, status.name, status.state == 'T'};
    const auto sleep = status.state == 'S' ? sleep_of_whole(status.pid) : std::nullopt;
    if (!sleep || !sleep->first_argument()) return child;
    child.writes = contains(std::array{SYS_write, SYS_writev}, sleep->system_call);
    if (!child.writes && !contains(std::array{SYS_read, SYS_readv}, sleep->system_call))
      return child;
    const auto file = procfs::open_file(status.pid, *sleep->first_argument());
    if (file && file->starts_with("pipe:") && other_end_of(*file, child) == std::vector{parent} &&
        procfs::status_of(status.pid).switches == status.switches)
      child.pipe_to_parent = file;
    return child;
  }

  std::vector<int> other_end_of(const std::string& pipe, const ChildProcess& child) const {
    std::vector<int> holders;
    for (const int pid : numbered_entries("/proc")) {
      for (const auto& [descriptor, path] : list_open_files(pid)) {
        const auto file =
            path == pipe && pid != child.pid ? read_open_file(pid, descriptor) : std::nullopt;
        if (file && (child.writes ? file->can_read : file->can_write)) add_once(holders, pid);
      }
    }
    return holders;
  }

  std::map<int, std::vector<procfs::Status>> children_;  // by the parent's pid
};

}  // namespace

void find_awaited_children(const std::vector<Snapshot*>& processes) {
  std::optional<ChildSearch> search;
  for (Snapshot* process : processes) {
    for (Thread& thread : process->threads) {
      if (!waits_for_any_child(thread)) continue;
      if (!search) search.emplace();
      thread.wait->children = search->awaited_by(process->pid, thread.wait->child);
    }
  }
}

}  // namespace mpiwhy
