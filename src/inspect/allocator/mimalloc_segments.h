// Finds the segments of mimalloc 1 and 2 that their own query does not know: those at high
// addresses, where blocks over 1 GiB lie, and all but the start of a huge one.
#pragma once

#include <optional>

#include "base/error.h"
#include "process/module.h"
#include "target/memory.h"

namespace mpiwhy {

// Whether there is a mapping, and of a kind that mimalloc makes.
bool may_be_mimallocs(const Mapping* mapping);

// The segment of that module's that holds the address, or nothing if there is none.
Known<std::optional<Range>> find_mimalloc_segment(Memory& memory, const LoadedModule& module,
                                                  Address address);

}  // namespace mpiwhy
