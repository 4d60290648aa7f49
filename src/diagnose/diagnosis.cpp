#include "diagnose/diagnosis.h"

#include <algorithm>

namespace mpiwhy {

std::vector<int> Diagnosis::ranks_to_blame(const Finding& finding) const {
  std::vector<int> ranks = ranks_of(finding.processes);
  ranks.insert(ranks.end(), finding.absent_ranks.begin(), finding.absent_ranks.end());
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

bool Diagnosis::has_cause() const {
  return std::any_of(findings.begin(), findings.end(),
                     [](const Finding& each) { return each.severity == Severity::kCause; });
}

}  // namespace mpiwhy
