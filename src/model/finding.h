// What the rules conclude about a job, and all that a report is made from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/certainty.h"
#include "model/snapshot.h"

namespace mpiwhy {

enum class Severity : std::uint8_t {
  kCause,   // explains this crash
  kHazard,  // wrong, but not shown to be the cause
};

struct Finding {
  std::string id;
  Certainty certainty = Certainty::kPossible;
  Severity severity = Severity::kCause;
  std::string summary;
  std::vector<std::string> evidence;  // from the first of the processes
  std::vector<std::string> fix;
  std::vector<std::size_t> processes;  // those to blame, as indexes into Job::processes
};

// Processes that died the same way, in the same place.
struct Death {
  std::vector<std::size_t> processes;
  std::optional<std::size_t> cause;  // into Job::findings
  std::string allocator_verdict;     // whether an allocator is at fault, unless the cause says so
};

struct Job {
  std::vector<Snapshot> processes;  // in rank order
  std::vector<Unread> unread;
  std::vector<Finding> findings;  // most important first
  std::vector<Death> deaths;

  // Sorted, and without the processes that are no ranks.
  std::vector<int> ranks_of(const std::vector<std::size_t>& indexes) const;
  bool has_cause() const;
};

}  // namespace mpiwhy
