// What is said of the processes that did not die, and that no finding or wait tells of.
#pragma once

#include <string>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

struct SurvivorLines {
  std::vector<std::string> unknown;  // of ranks whose state cannot be told; these come first
  std::vector<std::string> others;
  // For a job without findings: what that rules out, and what it does not.
  std::string conclusion;
  bool all_progress = false;
};

SurvivorLines describe_survivors(const Diagnosis& job);

}  // namespace mpiwhy
