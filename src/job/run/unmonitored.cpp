#include "job/run/unmonitored.h"

#include <elf.h>

#include <algorithm>

#include "base/text.h"
#include "inspect/environment.h"
#include "job/local/job_finder.h"
#include "preload/hold/protocol.h"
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

// Nothing if the process is monitored.
std::optional<std::string> why_unmonitored(int pid, std::string_view maps) {
  const Environment environment = parse_environment(procfs::read(pid, "environ").value_or(""));
  const bool has_library = maps.find(preload::kLibrary) != std::string_view::npos;
  const bool is_preloaded =
      variable(environment, "LD_PRELOAD").value_or("").find(preload::kLibrary) != std::string::npos;
  // A process that sets its title overwrites both variables, long after they have served.
  if (has_library && (!is_preloaded || environment.contains(preload::kVariable)))
    return std::nullopt;
  const auto values = parse_auxiliary_vector(procfs::read(pid, "auxv").value_or(""));
  if (values.empty()) return std::nullopt;  // It has just ended.
  if (values.contains(AT_BASE) && values.at(AT_BASE) == 0 &&
      maps.find("/ld-") == std::string_view::npos)
    return "it is linked statically, so nothing can be preloaded";
  if (has_library || !is_preloaded) {
    return fmt::format(
        "its environment has lost {}, as behind env -i or in a container. Pass LD_PRELOAD and {} "
        "on to it",
        has_library ? preload::kVariable : "our LD_PRELOAD", preload::kVariable);
  }
  return fmt::format("it has not loaded {}. In a container, mount {} at the same path",
                     preload::kLibrary, installed_path(""));
}

}  // namespace

std::string cleared_environment_warning(const ProcessEntry& rank) {
  return fmt::format(
      "Rank {} (pid {} on {}) is not monitored: env has cleared its environment. Pass LD_PRELOAD "
      "and {} on to it.",
      rank.identity.rank.value_or(0), rank.pid, procfs::host_name(), preload::kVariable);
}

void UnmonitoredSearch::note_start() {
  pause_ = kMinPause;
  due_at_ = std::min(due_at_, std::max(rested_at_, Clock::now() + pause_));
}

std::optional<std::string> UnmonitoredSearch::look_at(int pid, bool is_rank,
                                                      std::vector<int>& below) {
  if (monitored_ranks_.contains(pid)) return std::nullopt;
  const std::string maps = procfs::read(pid, "maps").value_or("");
  const bool has_mpi = maps_mpi(maps);
  auto reason = maps.empty() ? std::nullopt : why_unmonitored(pid, maps);
  if (has_mpi && is_rank && !reason) {
    monitored_ranks_.insert(pid);
    return std::nullopt;
  }
  below = children_of(pid);
  if (!reason) first_seen_at_.erase(pid);
  if (!reason || has_mpi) return reason;
  // Without MPI, it may still be starting, or be a wrapper of a program that is monitored.
  if (!is_rank || !below.empty()) return std::nullopt;
  const Clock::time_point since = first_seen_at_.try_emplace(pid, Clock::now()).first->second;
  return Clock::now() > since + kTimeToStart ? reason : std::nullopt;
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
    if (const auto reason = look_at(pid, is_rank, below)) {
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
