#include "job/run/members.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr int kPidfdOpen = 434;  // Older headers lack its number.
constexpr std::size_t kDeepestAncestry = 64;

// The process, and then its ancestors for as long as they have the same rank.
std::vector<ProcessEntry> lineage_of(const ProcessEntry& entry) {
  std::vector<ProcessEntry> lineage = {entry};
  while (lineage.size() < kDeepestAncestry) {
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

bool Members::is_rank(int pid) const { return has(pid) && members_.at(pid).identity.rank; }

std::vector<int> Members::pids() const {
  std::vector<int> pids;
  pids.reserve(members_.size());
  for (const auto& [pid, member] : members_) pids.push_back(pid);
  return pids;
}

int Members::launcher_of(const ProcessEntry& entry) const {
  if (is_rank(entry.pid)) return members_.at(entry.pid).launcher;
  return entry.identity.rank ? lineage_of(entry).back().parent : 0;
}

std::set<int> Members::launchers() const {
  std::set<int> launchers;
  for (const auto& [pid, member] : members_) launchers.insert(member.launcher);
  launchers.erase(0);
  return launchers;
}

void Members::add(int pid) {
  const auto entry = read_process(pid);
  if (!entry || entry->is_zombie) return;
  members_.erase(pid);  // It has called exec.
  Member member{entry->identity, Descriptor(static_cast<int>(syscall(kPidfdOpen, pid, 0))),
                Cgroup::of(pid), launcher_of(*entry)};
  if (member.cgroup && !oom_kills_.contains(member.cgroup->name()))
    oom_kills_[member.cgroup->name()] = member.cgroup->oom_kills();
  members_[pid] = std::move(member);
}

bool Members::has_ranks() const {
  return std::any_of(members_.begin(), members_.end(),
                     [](const auto& each) { return each.second.identity.rank.has_value(); });
}

std::vector<ProcessEntry> Members::ranks() const {
  std::vector<ProcessEntry> entries;
  bool has_mpi = false;
  for (const auto& [pid, member] : members_) {
    auto entry = member.identity.rank ? read_process(pid) : std::nullopt;
    if (!entry || !entry->identity.rank) continue;
    has_mpi = has_mpi || entry->has_mpi;
    entries.push_back(std::move(*entry));
  }
  std::erase_if(entries, [&](const ProcessEntry& each) { return has_mpi && !each.has_mpi; });
  return entries;
}

void Members::add_ends_to(std::vector<pollfd>& waits) const {
  for (const auto& [pid, member] : members_) {
    if (member.handle) waits.push_back({member.handle.get(), POLLIN, 0});
  }
}

bool Members::has_ended(int pid, const Member& member) {
  pollfd end{member.handle.get(), POLLIN, 0};
  return member.handle ? poll(&end, 1, 0) == 1 : kill(pid, 0) != 0;
}

std::optional<Snapshot> Members::as_oom_victim(int pid, const Member& member) {
  if (!member.cgroup) return std::nullopt;
  std::uint64_t& known = oom_kills_[member.cgroup->name()];
  if (member.cgroup->oom_kills() <= known) return std::nullopt;
  const auto victims = oom_victims_in_kernel_log();
  const bool is_named = std::find(victims.begin(), victims.end(), pid) != victims.end();
  if (!is_named && !victims.empty() && members_.contains(victims.back())) return std::nullopt;
  ++known;
  Snapshot process{fmt::format("pid {}", pid),
                   pid,
                   member.identity.rank,
                   member.identity.size,
                   member.identity.host.value_or(procfs::host_name()),
                   member.identity.job};
  process.exit = Exit{Exit::Kind::kOomKill};
  process.exit->certainty = is_named ? Certainty::kProved : Certainty::kLikely;
  if (const auto limit = member.cgroup->limit(Cgroup::When::kAtPeak)) {
    process.surroundings.limits = {*limit};
    process.surroundings.cgroup = member.cgroup->name();
  }
  return process;
}

std::vector<Members::Victim> Members::sweep() {
  std::vector<int> ended;
  for (const auto& [pid, member] : members_) {
    if (has_ended(pid, member)) ended.push_back(pid);
  }
  std::vector<Victim> victims;
  // The later process first: a wrapper ends because its program has.
  std::reverse(ended.begin(), ended.end());
  for (const int pid : ended) {
    const Member& member = members_.at(pid);
    if (auto victim = as_oom_victim(pid, member))
      victims.push_back({std::move(*victim), member.launcher});
    members_.erase(pid);
  }
  return victims;
}

void Members::kill_ranks() const {
  for (const auto& [pid, member] : members_) {
    // Without a pidfd, the number may be another process's by now.
    const auto entry =
        member.identity.rank && !has_ended(pid, member) ? read_process(pid) : std::nullopt;
    if (entry && entry->identity.is_same_rank(member.identity)) kill(pid, SIGKILL);
  }
}

}  // namespace mpiwhy
