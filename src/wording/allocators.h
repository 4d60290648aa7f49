// The words for modules, bindings and pointers that findings and reports share.
#pragma once

#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// "libc.so.6". Where two modules have that name, it adds what tells them apart.
std::string module_name(const Snapshot& process, ModuleIndex index);

// "jemalloc 5.3.0", or nothing if the allocator is not known by name.
std::optional<std::string> allocator_name(const Module& module);

// "libjemalloc.so.2 (jemalloc 5.3.0)".
std::string allocator_label(const Snapshot& process, ModuleIndex index);

// "put first by LD_PRELOAD".
std::string_view reason_phrase(Binding::Reason reason);

// "a live block of 512 bytes in the main arena of libc.so.6".
std::string pointer_phrase(const Snapshot& process, const Pointer& pointer);

// Sentences that back up the phrase: how the owner is known, TLS, damage.
std::vector<std::string> pointer_evidence(const Snapshot& process, const Pointer& pointer);
std::vector<std::string> damage_evidence(const HeapDamage& damage);

}  // namespace mpiwhy
