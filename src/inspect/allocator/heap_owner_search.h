// An allocator has to remember its memory. These functions search a module's variables for pointers
// to that memory.
#pragma once

#include <optional>
#include <vector>

#include "inspect/allocator/ptmalloc_arenas.h"
#include "process/process.h"

namespace mpiwhy {

// The distance given to a word that may be no pointer, so that any real pointer counts as nearer.
constexpr std::uint64_t kUnsureDistance = UINT64_MAX;

// How near to the address the words in `ranges` point, inside its mapping. A word that holds
// the address itself shows only that its module was given it.
std::optional<std::uint64_t> nearest_reference(Memory& memory, const std::vector<Range>& ranges,
                                               Range mapping, Address address);

// The first pages of what the module's variables hold from mmap: an allocator's records may be
// there.
std::vector<Range> mapped_records(Process& process, const LoadedModule& module);

bool holds_system_memory(Process& process, const LoadedModule& module,
                         const std::vector<Ptmalloc>& others);

}  // namespace mpiwhy
