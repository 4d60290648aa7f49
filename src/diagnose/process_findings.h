// Applies the rules that look at one process.
#pragma once

#include <optional>
#include <vector>

#include "diagnose/finding.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

struct ProcessFindings {
  std::optional<Finding> cause;
  // Mostly hazards. One that keeps the job from starting is a cause, though nothing has died of it.
  std::vector<Finding> others;
};

// A cause is looked for only if the process has failed.
ProcessFindings findings_of(const Snapshot& process, bool has_failed);

}  // namespace mpiwhy
