// The sentences about the processes that neither failed nor are blamed.
#pragma once

#include <string>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

struct SurvivorLines {
  std::vector<std::string> unknown;  // about ranks whose state cannot be told; these come first
  std::vector<std::string> others;
};

SurvivorLines describe_survivors(const Diagnosis& job);

// For a job without findings: what that rules out, and what it does not.
std::string describe_outlook(const Diagnosis& job);

}  // namespace mpiwhy
