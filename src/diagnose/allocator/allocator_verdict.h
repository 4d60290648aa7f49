// Says whether an allocator has a part in a crash whose cause does not. An all-clear is given only
// for what was read.
#pragma once

#include <optional>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Empty if the cause already speaks of the allocator.
AllocatorVerdict allocator_verdict(const Snapshot& process, const std::optional<Finding>& cause);

// The stack ends before it has left the libraries that an allocator call would pass through.
bool may_hide_allocator_call(const Snapshot& process);

}  // namespace mpiwhy
