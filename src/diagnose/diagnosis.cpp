#include "diagnose/diagnosis.h"

#include <algorithm>

#include "base/containers.h"

namespace mpiwhy {

std::vector<int> Diagnosis::ranks_to_blame(const Finding& finding) const {
  std::vector<int> ranks =
      finding.blames_processes ? ranks_of(finding.processes) : std::vector<int>();
  append(ranks, finding.absent_ranks);
  sort_uniquely(ranks);
  return ranks;
}

bool Diagnosis::has_cause() const { return any_of(findings, &Finding::is_cause); }

bool Diagnosis::explains_failure(const Finding& finding) const {
  const bool holds_up = finding.shown_thread || !finding.absent_ranks.empty();
  return finding.is_cause() || (holds_up && deaths.empty() && !has_cause());
}

const Finding* Diagnosis::lead() const {
  if (findings.empty()) return nullptr;
  const Finding& first = findings.front();
  // Where a crash's handler is deadlocked, the failure that the user sees is the hang.
  if (!deaths.empty()) {
    const bool only_follow =
        first.is_cause() && all_of(deaths, [&](const Death& each) {
          return each.is_symptom && !each.cause && processes[each.processes.front()].was_read();
        });
    return first.subject == Subject::kThreadDeadlock || only_follow ? &first : nullptr;
  }
  const bool is_check = !processes.empty() && processes.front().is_check;
  return is_check || explains_failure(first) ? &first : nullptr;
}

}  // namespace mpiwhy
