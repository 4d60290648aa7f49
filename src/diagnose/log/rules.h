// The rules for a process that is known only from a log. None of them proves anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// For a job all of whose processes come from logs.
void diagnose_logs(Diagnosis& job);

// From what the log says beside the failure: limits, scratch space, the launcher, the loader.
// The most specific comes first. One that is far from the failure is only a hazard.
std::vector<Finding> logged_surroundings(const Snapshot& process);

// From the signal, the address, the stack and the last words of a process that has crashed.
std::optional<Finding> logged_crash(const Snapshot& process);

// "the log says: ..."
std::string quoted_from_log(std::string_view line);

}  // namespace mpiwhy
