#include "job/local/absent_ranks.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/containers.h"
#include "snapshot/unread_runtime.h"

namespace mpiwhy {
namespace {

// Empty unless some core shows no crash: a crash is explained by its own core alone.
std::vector<int> ranks_without_core(const Job& job, const std::vector<std::size_t>& members,
                                    const std::optional<RankSet>& wanted) {
  const auto is_sample = [&](std::size_t each) {
    return job.processes[each].from_core && !job.processes[each].crash;
  };
  if (!any_of(members, is_sample)) return {};
  const std::vector<int> read = job.ranks_of(members);
  std::vector<int> absent;
  for (int rank = 0; rank < std::min(job.processes[members.front()].size.value_or(0), kLargestJob);
       ++rank) {
    if (!std::binary_search(read.begin(), read.end(), rank) && (!wanted || wanted->contains(rank)))
      absent.push_back(rank);
  }
  return absent;
}

// Under a launcher that gives no size, a rank that has crashed or is outside MPI does not show one.
void share_sizes(std::vector<Snapshot>& processes) {
  using Key = std::pair<std::optional<std::string>, std::string>;
  const auto lacks_size = [](const Snapshot& each) { return each.rank && !each.size && !each.log; };
  if (!any_of(processes, lacks_size)) return;
  std::map<Key, std::set<int>> sizes;
  for (const Snapshot& process : processes) {
    if (process.rank && process.size) sizes[{process.launcher, process.job}].insert(*process.size);
  }
  for (Snapshot& process : processes) {
    const std::set<int>& known = sizes[{process.launcher, process.job}];
    if (lacks_size(process) && known.size() == 1 && *known.begin() > process.rank)
      process.size = *known.begin();
  }
}

}  // namespace

void tell_jobs_apart(std::vector<Snapshot>& processes) {
  share_sizes(processes);
  std::map<std::pair<std::optional<std::string>, int>, const Snapshot*> by_pid;
  for (const Snapshot& process : processes) {
    if (!process.log) by_pid[{process.host, process.pid}] = &process;
  }
  std::vector<Snapshot*> not_ranks;
  for (Snapshot& process : processes) {
    const auto parent = by_pid.find({process.host, process.parent.value_or(-1)});
    if (parent == by_pid.end() || parent->second->rank != process.rank ||
        parent->second->job != process.job)
      continue;
    // The rank is the process with MPI loaded, or the parent if both have it.
    not_ranks.push_back(parent->second->mpi || !process.mpi
                            ? &process
                            : &processes[parent->second - processes.data()]);
  }
  for (Snapshot* process : not_ranks) process->rank = process->size = std::nullopt;

  std::map<std::pair<int, int>, std::set<int>> parents_of_rank;
  for (const Snapshot& process : processes) {
    if (process.rank && (process.size || !process.log) && process.job.empty())
      parents_of_rank[{process.size.value_or(0), *process.rank}].insert(process.parent.value_or(0));
  }
  std::set<int> mixed_sizes;
  for (const auto& [key, parents] : parents_of_rank) {
    if (parents.size() > 1) mixed_sizes.insert(key.first);
  }
  for (Snapshot& process : processes) {
    if (process.rank && process.job.empty() && mixed_sizes.contains(process.size.value_or(0))) {
      process.job = fmt::format("children of {}", process.parent.value_or(0));
    }
  }
}

void merge_absent_ranks(Job& job) {
  std::set<int> listed;
  for (const Snapshot& process : job.processes) listed.insert(process.rank.value_or(-1));
  std::stable_sort(job.absent.begin(), job.absent.end(), [](const auto& a, const auto& b) {
    return std::pair(a.rank, a.fate) < std::pair(b.rank, b.fate);
  });
  std::erase_if(job.absent,
                [&](const AbsentRank& each) { return !listed.insert(each.rank).second; });
}

std::vector<Unread> unread_wait_notes(const Job& job) {
  std::map<std::string, std::vector<std::size_t>> by_reason;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (process.has_died()) return {};  // That death explains the waits.
    const auto runtime = process.from_file ? std::nullopt : find_unread_runtime(process);
    if (runtime) by_reason[describe(*runtime, false)].push_back(index);
  }
  std::vector<Unread> notes;
  for (const auto& [reason, processes] : by_reason) {
    const std::vector<int> ranks = job.ranks_of(processes);
    if (ranks.size() == processes.size()) {
      notes.push_back({(ranks.size() > 1 ? "each of " : "") + ranks_in_words(ranks), reason});
      continue;
    }
    for (const std::size_t index : processes)
      notes.push_back({job.processes[index].source, reason});
  }
  return notes;
}

std::vector<Unread> absent_rank_notes(const Job& job, const std::optional<RankSet>& wanted) {
  std::vector<Unread> notes;
  const auto add = [&](const std::vector<int>& ranks, const std::string& reason) {
    notes.push_back({(ranks.size() > 1 ? "each of " : "") + ranks_in_words(ranks), reason});
  };
  std::map<std::string, std::vector<int>> by_detail;
  for (const AbsentRank& each : job.absent) by_detail[each.detail].push_back(each.rank);
  for (const auto& [detail, ranks] : by_detail) add(ranks, detail);
  for (const auto& members : job.by_job()) {
    const std::vector<int> absent = ranks_without_core(job, members, wanted);
    if (!absent.empty()) add(absent, "has no core among these; that does not show that it died");
  }
  return notes;
}

}  // namespace mpiwhy
