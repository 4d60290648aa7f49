// The rules. Each looks at one process, and its summary holds nothing that differs between ranks
// that failed alike, such as an address: equal summaries are what gets them reported once.
#pragma once

#include <optional>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Causes, in the order in which they are tried. All need a process that has crashed.
std::optional<Finding> stack_overflow(const Snapshot& process);
std::optional<Finding> allocator_mismatch(const Snapshot& process);
std::optional<Finding> heap_misuse(const Snapshot& process);  // double and invalid free, corruption
std::optional<Finding> foreign_mpi_handle(const Snapshot& process);
std::optional<Finding> runtime_clash(const Snapshot& process);
std::optional<Finding> null_dereference(const Snapshot& process);
std::optional<Finding> bad_address(const Snapshot& process);

// Hazards.
std::optional<Finding> allocator_split(const Snapshot& process);
std::optional<Finding> wrong_mpi_linked(const Snapshot& process);
std::vector<Finding> duplicate_runtimes(const Snapshot& process);

}  // namespace mpiwhy
