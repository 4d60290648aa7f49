// Finds a call of an allocator that goes by no name of the malloc family: one that is linked into
// a stripped library, or one that is called under its own names, such as scalable_free.
#pragma once

#include <functional>

#include "inspect/allocator/allocator_call.h"
#include "inspect/allocator/ownership.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

using PointerReader = std::function<void(const FoundCall&, AllocatorCall&)>;

// Which of the allocator's functions was called is not known, so there is a result only if it was
// handling another allocator's block, and its function is unnamed_release(). Also sets the crash's
// unnamed_allocator. `frames` start at the faulting one. `call` gets what `read_pointer` has read.
std::optional<FoundCall> find_unnamed_call(Code& code, const FamilyIndex& index,
                                           Ownership& ownership, Snapshot& snapshot,
                                           std::span<const UnwoundFrame> frames,
                                           const PointerReader& read_pointer, AllocatorCall& call);

}  // namespace mpiwhy
