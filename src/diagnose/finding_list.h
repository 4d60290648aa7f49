// Collects findings, and merges those that say the same of different processes.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "diagnose/finding.h"

namespace mpiwhy {

// Findings merge if their id, variant, severity, certainty and summary are equal. The summary
// counts so that ranks share a sentence only if it is true of each.
using FindingKey = std::tuple<std::string_view, int, Severity, Certainty, std::string>;
FindingKey key_of(const Finding& finding);

class FindingList {
 public:
  // Returns the index of the finding that it became or joined. The first one's evidence stays.
  std::size_t merge(Finding finding);
  // Adds it even if an equal one is there.
  std::size_t add(Finding finding);
  std::size_t size() const { return findings_.size(); }
  // Removes repeated processes from each finding, and hands the list over.
  std::vector<Finding> take();

 private:
  std::vector<Finding> findings_;
  std::map<FindingKey, std::size_t> by_key_;
};

}  // namespace mpiwhy
