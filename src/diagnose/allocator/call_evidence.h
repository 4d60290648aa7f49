// The lines of evidence that every rule about an allocator call shares.
#pragma once

#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// "free", or "operator delete[]".
std::string called_name(const AllocatorCall& call);

// Whether the call was in that allocator, or was passed on by it.
bool has_reached(const AllocatorCall& call, std::optional<ModuleIndex> heap);

// How sure the place and the owner of the call's pointer are. The call must have a pointer.
Certainty pointer_certainty(const AllocatorCall& call);

// Whether the origin is a block of an allocator that the call never reached.
bool is_foreign(const AllocatorCall& call, const PointerOrigin& origin);

// Whether the pointer is 16 bytes into a page, like a ptmalloc block that has its own mapping.
bool lies_as_a_large_block(const Snapshot& process, const AllocatorCall& call);

// Whether the pointer looks like such a block, but lies inside a block of another allocator.
bool is_stale_large_block(const Snapshot& process, const AllocatorCall& call);

// "0x55d0c3a41f00, the pointer being freed, is a live block ...", and what backs that up.
std::vector<std::string> passed_pointer_evidence(const Snapshot& process,
                                                 const AllocatorCall& call);

// "free was called by ...".
std::string caller_evidence(const Snapshot& process, const AllocatorCall& call);

// "aligned_alloc is /lib64/libc.so.6 (glibc 2.17), first in link order".
std::string binding_evidence(const Snapshot& process, const Binding& binding);

}  // namespace mpiwhy
