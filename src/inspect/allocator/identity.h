// Recognizes the known allocators in a module, and reads their versions.
#pragma once

#include "known/allocators.h"
#include "process/process.h"
#include "snapshot/module.h"

namespace mpiwhy {

// By its symbols. `keeps_private_copy` allows a search of the full symbol table, which is slow.
const KnownAllocator* recognize_allocator(const LoadedModule& module, bool keeps_private_copy);

// The allocator that is linked into a module without its symbols, going by its messages.
const KnownAllocator* recognize_stripped_allocator(const LoadedModule& module);

// The module must have its image.
bool can_get_memory_from_kernel(const LoadedModule& module);

// Whether the module only exports malloc for another library, as TBB's proxy does.
bool is_front(const LoadedModule& module);

// The module with the heap, if `module` is its front.
std::optional<ModuleIndex> heap_behind(const Process& process, const LoadedModule& module);

AllocatorIdentity identify_allocator(Process& process, const LoadedModule& module,
                                     const KnownAllocator& known);

}  // namespace mpiwhy
