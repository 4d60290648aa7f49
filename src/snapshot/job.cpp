#include "snapshot/job.h"

#include <algorithm>
#include <map>

#include "base/containers.h"

namespace mpiwhy {

std::vector<int> Job::ranks_of(const std::vector<std::size_t>& indexes) const {
  std::vector<int> ranks;
  for (const std::size_t index : indexes) {
    if (const auto rank = processes.at(index).rank) ranks.push_back(*rank);
  }
  sort_uniquely(ranks);
  return ranks;
}

std::vector<std::vector<std::size_t>> Job::by_job() const {
  std::vector<std::vector<std::size_t>> jobs;
  std::map<std::pair<std::string_view, int>, std::size_t> known;
  for (std::size_t index = 0; index < processes.size(); ++index) {
    const Snapshot& process = processes[index];
    const auto key = process.was_read()
                         ? std::pair(std::string_view(process.job), process.size.value_or(0))
                         : std::pair(std::string_view(), -1);
    const std::size_t job = process.rank || !process.was_read()
                                ? known.try_emplace(key, jobs.size()).first->second
                                : jobs.size();
    if (job == jobs.size()) jobs.emplace_back();
    jobs[job].push_back(index);
  }
  return jobs;
}

}  // namespace mpiwhy
