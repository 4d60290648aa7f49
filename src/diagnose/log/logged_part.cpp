#include "diagnose/log/logged_part.h"

#include <algorithm>
#include <climits>
#include <set>

namespace mpiwhy {
namespace {

using Places = std::vector<std::optional<std::size_t>>;

// Adds the conclusions on those processes that have a place in `to`.
void carry_over(const Diagnosis& from, const Places& places, bool is_logged, Diagnosis& to) {
  const auto moved = [&](auto item) {
    std::erase_if(item.processes, [&](std::size_t index) { return !places[index]; });
    for (std::size_t& index : item.processes) index = places[index].value_or(0);
    return item;
  };
  Places findings(from.findings.size());
  for (std::size_t i = 0; i < from.findings.size(); ++i) {
    Finding finding = moved(from.findings[i]);
    // One that blames only absent ranks comes from reading processes.
    if (finding.processes.empty() && (is_logged || !from.findings[i].processes.empty())) continue;
    findings[i] = to.findings.size();
    to.findings.push_back(std::move(finding));
  }
  for (const Death& each : from.deaths) {
    Death death = moved(each);
    if (death.cause) death.cause = findings[*death.cause];
    if (!death.processes.empty()) to.deaths.push_back(std::move(death));
  }
  for (const RankWait& each : from.waits) {
    if (RankWait wait = moved(each); !wait.processes.empty()) to.waits.push_back(std::move(wait));
  }
}

}  // namespace

bool has_logs(const Diagnosis& job) {
  return std::any_of(job.processes.begin(), job.processes.end(),
                     [](const Snapshot& each) { return each.log.has_value(); });
}

bool has_only_logs(const Diagnosis& job) {
  return std::all_of(job.processes.begin(), job.processes.end(),
                     [](const Snapshot& each) { return each.log.has_value(); });
}

const Frame* own_logged_frame(const Snapshot& process) {
  const auto index = process.log->own_frame;
  return index ? &process.threads.front().frames.at(*index) : nullptr;
}

JobParts split_by_source(Diagnosis job) {
  std::set<int> pids;
  std::set<std::optional<int>> ranks;
  for (const Snapshot& process : job.processes) {
    if (process.log) continue;
    pids.insert(process.pid);
    if (process.rank) ranks.insert(process.rank);
  }
  JobParts parts;
  Places read(job.processes.size());
  Places logged(job.processes.size());
  for (std::size_t i = 0; i < job.processes.size(); ++i) {
    Snapshot& process = job.processes[i];
    const bool is_known = process.pid != 0 && !process.rank ? pids.contains(process.pid)
                                                            : ranks.contains(process.rank);
    if (process.log && is_known) continue;
    Diagnosis& part = process.log ? parts.logged : parts.read;
    (process.log ? logged : read)[i] = part.processes.size();
    part.processes.push_back(std::move(process));
  }
  carry_over(job, read, false, parts.read);
  carry_over(job, logged, true, parts.logged);
  parts.read.absent = std::move(job.absent);
  parts.logged.unread = std::move(job.unread);
  return parts;
}

Diagnosis join(JobParts parts) {
  Diagnosis job;
  job.absent = std::move(parts.read.absent);
  job.unread = std::move(parts.logged.unread);
  auto& read = parts.read.processes;
  auto& logged = parts.logged.processes;
  Places read_places;
  Places logged_places;
  job.processes.reserve(read.size() + logged.size());
  while (read_places.size() < read.size() || logged_places.size() < logged.size()) {
    const std::size_t r = read_places.size();
    const std::size_t l = logged_places.size();
    const bool take_read =
        l == logged.size() ||
        (r < read.size() && read[r].rank.value_or(INT_MAX) <= logged[l].rank.value_or(INT_MAX));
    (take_read ? read_places : logged_places).emplace_back(job.processes.size());
    job.processes.push_back(std::move(take_read ? read[r] : logged[l]));
  }
  carry_over(parts.read, read_places, false, job);
  carry_over(parts.logged, logged_places, true, job);
  return job;
}

}  // namespace mpiwhy
