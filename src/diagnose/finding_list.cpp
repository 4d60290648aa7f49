#include "diagnose/finding_list.h"

#include <unordered_set>

#include "base/containers.h"

namespace mpiwhy {

FindingKey key_of(const Finding& finding) {
  return {finding.id, finding.variant, finding.severity, finding.certainty, finding.summary};
}

std::size_t FindingList::merge(Finding finding) {
  const auto [known, is_new] = by_key_.try_emplace(key_of(finding), findings_.size());
  if (is_new) return add(std::move(finding));
  Finding& first = findings_[known->second];
  append(first.processes, finding.processes);
  append(first.absent_ranks, finding.absent_ranks);
  return known->second;
}

std::size_t FindingList::add(Finding finding) {
  findings_.push_back(std::move(finding));
  return findings_.size() - 1;
}

std::vector<Finding> FindingList::take() {
  for (Finding& finding : findings_) {
    std::unordered_set<std::size_t> seen;
    std::erase_if(finding.processes, [&](std::size_t each) { return !seen.insert(each).second; });
  }
  return std::move(findings_);
}

}  // namespace mpiwhy
