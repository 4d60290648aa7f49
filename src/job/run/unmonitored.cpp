#include "job/run/unmonitored.h"

#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "inspect/environment.h"
#include "job/local/job_finder.h"
#include "known/container_runtimes.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kMinPause = 100ms;
constexpr Clock::duration kMaxPause = 1min;
constexpr int kTimeFactor = 50;  // so the searches take at most a fiftieth of one processor
constexpr auto kTimeToStart = 500ms;

std::vector<int> children_of(int pid) {
  std::vector<int> children;
  for (const int tid : procfs::list_threads(pid)) {
    const std::string list = procfs::read_task(pid, tid, "children").value_or("");
    for (const std::string_view child : split(list, " \n"))
      children.push_back(parse_int(child).value_or(0));
  }
  return children;
}

constexpr std::string_view kContainerNeeds =
    "a program that is linked dynamically with glibc 2.17 or later, /proc, the host's network, and "
    "inherited descriptors";

// Nothing if the process is monitored.
std::optional<std::string> why_unmonitored(int pid, std::string_view maps) {
  const auto maps_file = [&](std::string_view name) { return maps.find(name) != maps.npos; };
  if (maps_file("/ld-musl-") || maps_file("-musl/libc.so"))
    return "it uses musl, and mpiwhy reads only programs that use glibc";
  const std::string strings = procfs::read(pid, "environ").value_or("");
  const Environment environment = parse_environment(strings);
  const bool has_library = maps_file(preload::kLibrary);
  const bool is_preloaded =
      variable(environment, "LD_PRELOAD").value_or("").find(preload::kLibrary) != std::string::npos;
  // One that sees our folder starts a monitor of its own there.
  if (has_library && !shares_our_network(pid) &&
      strings.find(fmt::format("LD_PRELOAD={}", preload::kDescriptorFolder)) != std::string::npos)
    return "its container has a network of its own, which hides the monitor. Leave out --net";
  // A process that sets its title overwrites both variables, long after they have served.
  if (has_library && (!is_preloaded || environment.contains(preload::kVariable)))
    return std::nullopt;
  const auto values = parse_auxiliary_vector(procfs::read(pid, "auxv").value_or(""));
  if (values.empty()) return std::nullopt;  // It has just ended.
  if (values.contains(AT_BASE) && values.at(AT_BASE) == 0 && !maps_file("/ld-"))
    return "it is linked statically, so nothing can be preloaded";
  // This monitor may have been started inside the container, before our files were covered there.
  const std::string library = installed_path(fmt::format("lib/{}", preload::kLibrary));
  if (!procfs::foreign_root(pid).empty() || access(library.c_str(), R_OK) != 0) {
    return fmt::format("its container has not loaded {}, which needs {}", preload::kLibrary,
                       kContainerNeeds);
  }
  if (has_library || !is_preloaded) {
    return fmt::format(
        "its environment has lost {}, in a wrapper that is linked statically or makes its own "
        "system calls. Pass LD_PRELOAD and {} on to it",
        has_library ? preload::kVariable : "our LD_PRELOAD", preload::kVariable);
  }
  return fmt::format("it has not loaded {}", library);
}

std::optional<std::string> why_unreadable(int pid) {
  const Descriptor memory(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC));
  const int error = errno;
  const procfs::Status status = procfs::status_of(pid);
  if (memory || (error != EACCES && error != EPERM) || status.has_ended()) return std::nullopt;
  return "it " + procfs::why_denied(status, error);
}

// Apptainer and its helpers run without our library. They hold its variables for the container.
bool starts_container(const ProcessEntry& entry) {
  return is_container_runtime(entry.program) ||
         procfs::read(entry.pid, "environ").value_or("").find("APPTAINERENV_MPIWHY_") !=
             std::string::npos;
}

}  // namespace

void UnmonitoredSearch::note_start(const ProcessRegistry& processes, int pid,
                                   const preload::Event& registration) {
  pause_ = kMinPause;
  due_at_ = std::min(due_at_, std::max(rested_at_, Clock::now() + pause_));
  if (registration.starts_container == 0) {
    silent_containers_.erase(registration.container);
  } else if (registration.container == pid && processes.is_rank(pid)) {
    silent_containers_[pid] = *processes.rank_of(pid);
  }
}

std::optional<std::string> UnmonitoredSearch::check_containers(const ProcessRegistry& processes,
                                                               int listener) {
  const auto ended = std::find_if(silent_containers_.begin(), silent_containers_.end(),
                                  [&](const auto& each) { return !processes.has(each.first); });
  if (pollfd wait{listener, POLLIN, 0}; ended == silent_containers_.end() || poll(&wait, 1, 0) == 1)
    return std::nullopt;
  const auto [pid, rank] = *ended;
  silent_containers_.erase(ended);
  if (std::exchange(has_warned_, true)) return std::nullopt;
  return fmt::format(
      "Rank {} (pid {} on {}) was not monitored: its container did not start, or did not load {}, "
      "which needs {}.",
      rank, pid, procfs::host_name(), preload::kLibrary, kContainerNeeds);
}

bool UnmonitoredSearch::has_lasted(int pid) {
  return Clock::now() > first_seen_at_.try_emplace(pid, Clock::now()).first->second + kTimeToStart;
}

std::optional<std::string> UnmonitoredSearch::look_at(const ProcessEntry& entry, bool is_rank,
                                                      bool is_registered, std::vector<int>& below) {
  const int pid = entry.pid;
  if (monitored_ranks_.contains(pid)) return std::nullopt;
  const std::string maps = procfs::read(pid, "maps").value_or("");
  const bool has_mpi = maps_mpi(maps);
  auto reason = maps.empty() ? std::nullopt : why_unmonitored(pid, maps);
  if (has_mpi && is_rank && !reason) {
    // With Yama at 1, it lets us in a moment after it has registered.
    reason = why_unreadable(pid);
    if (!reason && is_registered) monitored_ranks_.insert(pid);
    return reason && is_registered && (procfs::yama_scope() > 1 || has_lasted(pid)) ? reason
                                                                                    : std::nullopt;
  }
  below = children_of(pid);
  if (!reason) first_seen_at_.erase(pid);
  // The audit library starts a container's first program twice.
  const bool may_restart = maps.find(preload::kAuditLibrary) != std::string::npos;
  if (!reason || may_restart) return std::nullopt;
  if (has_mpi) return reason;
  // Without MPI, it may still be starting, or be a wrapper of a program that is monitored.
  if (!is_rank || !below.empty() || starts_container(entry)) return std::nullopt;
  return has_lasted(pid) ? reason : std::nullopt;
}

std::optional<std::string> UnmonitoredSearch::search(const ProcessRegistry& processes,
                                                     std::optional<int> launcher) {
  const Clock::time_point started_at = Clock::now();
  std::erase_if(monitored_ranks_, [&](int pid) { return !processes.has(pid); });
  std::vector<int> pids = processes.pids();
  if (launcher) pids.push_back(*launcher);
  std::set<int> seen;
  while (!pids.empty()) {
    const int pid = pids.back();
    pids.pop_back();
    const auto entry = seen.insert(pid).second ? read_process(pid) : std::nullopt;
    if (!entry) continue;
    // A wrapper that registered with a rank may since have executed a program without one.
    const bool is_rank =
        !is_launcher(entry->program) && (entry->identity.rank || processes.is_rank(pid));
    std::vector<int> below;
    if (const auto reason = look_at(*entry, is_rank, processes.has(pid), below)) {
      has_warned_ = true;
      due_at_ = rested_at_ = Clock::time_point::max();
      return printable(fmt::format("{} (pid {} on {}) is not monitored: {}.", entry->program, pid,
                                   procfs::host_name(), *reason));
    }
    if (!launcher_of_program(entry->program).variables.launcher_port.empty() &&
        !processes.has_ranks())
      below = find_rank_pids(pid);  // Such a launcher's ranks are not its descendants.
    pids.insert(pids.end(), below.begin(), below.end());
  }
  pause_ = std::clamp(2 * pause_, kMinPause, kMaxPause);
  rested_at_ = started_at + kTimeFactor * (Clock::now() - started_at);
  due_at_ = std::max(rested_at_, Clock::now() + pause_);
  return std::nullopt;
}

}  // namespace mpiwhy
