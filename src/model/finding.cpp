#include "model/finding.h"

#include <algorithm>

namespace mpiwhy {

std::vector<int> Job::ranks_of(const std::vector<std::size_t>& indexes) const {
  std::vector<int> ranks;
  for (const std::size_t index : indexes) {
    if (const auto rank = processes.at(index).rank) ranks.push_back(*rank);
  }
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

bool Job::has_cause() const {
  return std::any_of(findings.begin(), findings.end(),
                     [](const Finding& each) { return each.severity == Severity::kCause; });
}

}  // namespace mpiwhy
