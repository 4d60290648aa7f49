#include "job/run/process_registry.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/containers.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr int kPidfdOpen = 434;  // Older headers lack its number.
constexpr std::size_t kMaxAncestors = 64;

// The process, and then its ancestors for as long as they have the same rank.
std::vector<ProcessEntry> lineage_of(const ProcessEntry& entry) {
  std::vector<ProcessEntry> lineage = {entry};
  while (lineage.size() < kMaxAncestors) {
    auto parent = read_process(lineage.back().parent);
    if (!parent || !parent->identity.is_same_rank(entry.identity)) break;
    lineage.push_back(std::move(*parent));
  }
  return lineage;
}

}  // namespace

// A wrapper may have the library loaded as well, but it has not started MPI.
bool is_started_by_rank(const ProcessEntry& entry) {
  if (entry.is_forked) return true;
  if (entry.shares_memory) return false;
  const std::vector<ProcessEntry> lineage = lineage_of(entry);
  return std::any_of(lineage.begin() + 1, lineage.end(), [](const ProcessEntry& each) {
    return each.has_mpi && (each.shares_memory || each.threads > 1);
  });
}

bool ProcessRegistry::is_rank(int pid) const {
  return has(pid) && processes_.at(pid).identity.rank;
}

std::vector<int> ProcessRegistry::pids() const {
  std::vector<int> pids;
  pids.reserve(processes_.size());
  for (const auto& [pid, process] : processes_) pids.push_back(pid);
  return pids;
}

int ProcessRegistry::launcher_of(const ProcessEntry& entry) const {
  if (is_rank(entry.pid)) return processes_.at(entry.pid).launcher;
  return entry.identity.rank ? lineage_of(entry).back().parent : 0;
}

std::set<int> ProcessRegistry::launchers() const {
  std::set<int> launchers;
  for (const auto& [pid, process] : processes_) launchers.insert(process.launcher);
  launchers.erase(0);
  return launchers;
}

void ProcessRegistry::add(int pid) {
  const auto entry = read_process(pid);
  if (!entry || entry->is_zombie) return;
  processes_.erase(pid);  // in case it has called exec
  Process process{entry->identity, Descriptor(static_cast<int>(syscall(kPidfdOpen, pid, 0))),
                  Cgroup::of(pid), launcher_of(*entry)};
  if (process.cgroup && !oom_kills_.contains(process.cgroup->name()))
    oom_kills_[process.cgroup->name()] = process.cgroup->oom_kills();
  processes_[pid] = std::move(process);
}

bool ProcessRegistry::has_ranks() const {
  return any_of(processes_, [](const auto& each) { return each.second.identity.rank.has_value(); });
}

std::vector<ProcessEntry> ProcessRegistry::ranks() const {
  std::vector<ProcessEntry> entries;
  bool has_mpi = false;
  for (const auto& [pid, process] : processes_) {
    auto entry = process.identity.rank ? read_process(pid) : std::nullopt;
    if (!entry || !entry->identity.rank) continue;
    has_mpi = has_mpi || entry->has_mpi;
    entries.push_back(std::move(*entry));
  }
  std::erase_if(entries, [&](const ProcessEntry& each) { return has_mpi && !each.has_mpi; });
  return entries;
}

void ProcessRegistry::add_exit_polls(std::vector<pollfd>& waits) const {
  for (const auto& [pid, process] : processes_) {
    if (process.handle) waits.push_back({process.handle.get(), POLLIN, 0});
  }
}

bool ProcessRegistry::has_ended(int pid, const Process& process) {
  pollfd end{process.handle.get(), POLLIN, 0};
  return process.handle ? poll(&end, 1, 0) == 1 : kill(pid, 0) != 0;
}

std::optional<Snapshot> ProcessRegistry::as_oom_victim(int pid, const Process& process) {
  if (!process.cgroup) return std::nullopt;
  std::uint64_t& known = oom_kills_[process.cgroup->name()];
  if (process.cgroup->oom_kills() <= known) return std::nullopt;
  const auto victims = oom_victims_in_kernel_log();
  const bool is_named = contains(victims, pid);
  if (!is_named && !victims.empty() && processes_.contains(victims.back())) return std::nullopt;
  ++known;
  Snapshot victim{fmt::format("pid {}", pid),
                  pid,
                  process.identity.rank,
                  process.identity.size,
                  process.identity.host.value_or(procfs::host_name()),
                  process.identity.job};
  victim.exit = Exit{Exit::Kind::kOomKill};
  victim.exit->certainty = is_named ? Certainty::kProved : Certainty::kLikely;
  if (const auto limit = process.cgroup->limit(Cgroup::When::kAtPeak)) {
    victim.surroundings.limits = {*limit};
    victim.surroundings.cgroup = process.cgroup->name();
  }
  return victim;
}

std::vector<ProcessRegistry::Victim> ProcessRegistry::sweep() {
  std::vector<int> ended;
  for (const auto& [pid, process] : processes_) {
    if (has_ended(pid, process)) ended.push_back(pid);
  }
  std::vector<Victim> victims;
  // Highest pid first: a wrapper ends only because its program has.
  std::reverse(ended.begin(), ended.end());
  for (const int pid : ended) {
    const Process& process = processes_.at(pid);
    if (auto victim = as_oom_victim(pid, process))
      victims.push_back({std::move(*victim), process.launcher});
    processes_.erase(pid);
  }
  return victims;
}

void ProcessRegistry::kill_ranks() const {
  for (const auto& [pid, process] : processes_) {
    // Without a pidfd, the number may be another process's by now.
    const auto entry =
        process.identity.rank && !has_ended(pid, process) ? read_process(pid) : std::nullopt;
    if (entry && entry->identity.is_same_rank(process.identity)) kill(pid, SIGKILL);
  }
}

}  // namespace mpiwhy
