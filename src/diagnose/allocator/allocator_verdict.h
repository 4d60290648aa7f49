// Says whether an allocator is involved in a crash whose cause does not mention one. It rules that
// out only as far as the process could be read.
#pragma once

#include <optional>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Empty if the cause already speaks of the allocator.
AllocatorVerdict allocator_verdict(const Snapshot& process, const std::optional<Finding>& cause);

// Whether the stack is cut off while still inside system libraries or an allocator, so that a call
// of malloc or free may be in the missing part.
bool may_hide_allocator_call(const Snapshot& process);

}  // namespace mpiwhy
