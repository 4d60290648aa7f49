// The rules about what lies around a process: its limits, its scratch folders and its launcher.
#pragma once

#include <optional>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Causes, for a process that has died in any way.
std::optional<Finding> failed_allocation(const Snapshot& process);
std::optional<Finding> death_by_full_scratch(const Snapshot& process);
std::optional<Finding> ended_the_job(const Snapshot& process);  // for want of a better one

// What is wrong whether or not it has died. Some of these explain a hang.
std::vector<Finding> memory_hazards(const Snapshot& process);
std::optional<Finding> lack_of_scratch(const Snapshot& process);
std::optional<Finding> launcher_mismatch(const Snapshot& process);

}  // namespace mpiwhy
