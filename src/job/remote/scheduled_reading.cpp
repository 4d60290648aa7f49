#include "job/remote/scheduled_reading.h"

#include <set>

#include "base/containers.h"

namespace mpiwhy {
namespace {

bool lacks_ranks(const NodeResults& results, const NodeRequest& request) {
  if (!request.ranks.empty()) return true;          // The number that was read tells nothing.
  std::map<std::string, std::pair<int, int>> jobs;  // how many ranks were read, and of how many
  for (const Job& part : results.parts) {
    for (const Snapshot& process : part.processes) {
      auto& [read, size] = jobs[process.job];
      ++read;
      size = std::max(size, process.size.value_or(0));
    }
  }
  return any_of(jobs, [](const auto& each) { return each.second.first != each.second.second; });
}

Words job_names_in(const NodeResults& results) {
  Words names;
  for (const Job& part : results.parts) {
    for (const Snapshot& process : part.processes) {
      if (!process.job.empty()) add_once(names, process.job);
    }
  }
  return names;
}

}  // namespace

NodeResults read_job_nodes(const Words& nodes, const std::vector<Way>& ways, NodeRequest request,
                           const Progress& progress) {
  NodeResults all{.unreached = nodes};
  std::vector<Route> working;
  int ways_that_worked = 0;
  std::optional<Unread> first_refusal;
  for (const Way& way : ways) {
    Words hosts = all.unreached;
    NodeResults results = read_nodes(way(hosts), request, progress);
    const std::set<std::string> unreached(results.unreached.begin(), results.unreached.end());
    std::erase_if(hosts, [&](const std::string& host) { return unreached.contains(host); });
    if (!hosts.empty()) {
      append(working, way(hosts));
      ++ways_that_worked;
    }
    if (!first_refusal && !results.launch_failures.empty())
      first_refusal = results.launch_failures.front();
    append(all.parts, std::move(results.parts));
    append(all.failures, std::move(results.failures));
    append(all.remarks, std::move(results.remarks));
    all.launch_failures = std::move(results.launch_failures);
    all.unreached = std::move(results.unreached);
    all.has_partial_answer = all.has_partial_answer || results.has_partial_answer;
    all.has_strays = all.has_strays || results.has_strays;
    if (all.unreached.empty() || !results.launcher_gave_up) break;
  }
  // If nothing worked, the reason why the scheduler's own way did not is the one to mend.
  if (ways_that_worked == 0 && first_refusal && !contains(all.launch_failures, *first_refusal))
    all.launch_failures.insert(all.launch_failures.begin(), *first_refusal);

  if (all.has_strays && lacks_ranks(all, request))
    request.selector.member_names = job_names_in(all);
  if (ways_that_worked < 2 && request.selector.member_names.empty()) return all;
  // Waits on two nodes form a cycle only if they overlap in time, so all are read again at once.
  request.id = random_id();
  NodeResults again = read_nodes(working, request, progress);
  if (again.parts.size() < all.parts.size()) return all;
  for (Unread& each : all.launch_failures) add_once(again.launch_failures, std::move(each));
  for (std::string& each : all.unreached) add_once(again.unreached, std::move(each));
  return again;
}

}  // namespace mpiwhy
