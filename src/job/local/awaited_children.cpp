#include "job/local/awaited_children.h"

#include <sys/syscall.h>

#include <map>

#include "base/containers.h"
#include "base/file.h"
#include "inspect/threads/open_files.h"
#include "inspect/threads/system_call.h"
#include "job/local/process_table.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxChildren = 64;
constexpr int kMaxShells = 8;

bool is_on_unnamed_pipe(const Wait& wait) {
  return wait.on_file && wait.file.value_or("").starts_with("pipe:");
}

// Of a process that has one thread, since any other could go on.
std::optional<procfs::Sleep> sleep_of_whole(int pid) {
  return procfs::list_threads(pid).size() == 1 ? procfs::sleep_of(pid, pid) : std::nullopt;
}

// Only a thread of the same process can wake a private futex.
bool waits_for_own_thread(const procfs::Sleep& sleep) {
  SystemCall call{sleep.system_call ? host_architecture().system_call_name(*sleep.system_call)
                                    : std::nullopt};
  for (std::size_t index = 0; index < call.arguments.size(); ++index)
    call.arguments[index] = sleep.registers[host_architecture().system_call_arguments[index]];
  const auto futex = futex_wait_in(call);
  return futex && futex->is_private && !futex->timed;
}

bool is_forked(int pid) {
  const auto entry = read_process(pid);
  return entry && entry->is_forked;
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

  // Those at the pipe's other end, if each of them is stuck on something else.
  std::vector<ChildProcess> blocked_behind(int parent, const Wait& wait) {
    if (children_[parent].empty()) return {};
    std::vector<ChildProcess> found;
    for (const int pid :
         other_end_of(*wait.file, parent, wait.on_file->kind == FileWait::Kind::kRoom)) {
      ChildProcess child = describe_child(parent, past_shells(procfs::status_of(pid)));
      if (!child.is_stuck() || child.pipe_to_parent == wait.file || found.size() == kMaxChildren)
        return {};
      if (!any_of(found, [&](const ChildProcess& each) { return each.pid == child.pid; }))
        found.push_back(std::move(child));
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

  ChildProcess describe_child(int parent, const procfs::Status& status) {
    ChildProcess child{status.pid, status.name, status.state == 'T'};
    const auto sleep = status.state == 'S' ? sleep_of_whole(status.pid) : std::nullopt;
    if (!sleep || !sleep->first_argument()) return child;
    child.waits_for_lost_thread = waits_for_own_thread(*sleep) && is_forked(status.pid);
    child.writes = contains(std::array{SYS_write, SYS_writev}, sleep->system_call);
    if (!child.writes && !contains(std::array{SYS_read, SYS_readv}, sleep->system_call))
      return child;
    const auto file = procfs::open_file(status.pid, *sleep->first_argument());
    if (file && file->starts_with("pipe:") &&
        other_end_of(*file, child.pid, child.writes) == std::vector{parent} &&
        procfs::status_of(status.pid).switches == status.switches)
      child.pipe_to_parent = file;
    return child;
  }

  std::vector<int> other_end_of(const std::string& pipe, int user, bool user_writes) {
    if (!pipes_)
      pipes_ = search_node_for([](const std::string& path) { return path.starts_with("pipe:"); });
    std::vector<int> holders;
    for (const auto& [pid, path, file] : *pipes_) {
      if (path == pipe && pid != user && (user_writes ? file.can_read : file.can_write))
        add_once(holders, pid);
    }
    return holders;
  }

  std::optional<std::vector<OpenedFile>> pipes_;         // searched for when they are first needed
  std::map<int, std::vector<procfs::Status>> children_;  // by the parent's pid
};

}  // namespace

void find_awaited_children(const std::vector<Snapshot*>& processes) {
  std::optional<ChildSearch> search;
  for (Snapshot* process : processes) {
    for (Thread& thread : process->threads) {
      if (thread.role != Thread::Role::kProgram || !thread.wait) continue;
      Wait& wait = *thread.wait;
      if (!wait.is_for_child() && !is_on_unnamed_pipe(wait)) continue;
      if (!search) search.emplace();
      wait.children = wait.is_for_child() ? search->awaited_by(process->pid, wait.child)
                                          : search->blocked_behind(process->pid, wait);
    }
  }
}

}  // namespace mpiwhy
