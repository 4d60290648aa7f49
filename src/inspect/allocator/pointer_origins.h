// Says which heap a lost pointer would be from, going by the call that made it.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "inspect/allocator/allocator_code.h"
#include "inspect/allocator/forwarding.h"
#include "inspect/allocator/ownership.h"
#include "process/value_trace.h"

namespace mpiwhy {

class PointerOrigins {
 public:
  PointerOrigins(Code& code, const FamilyIndex& index, Forwarding& forwarding, Ownership& ownership,
                 const Snapshot& snapshot)
      : code_(code),
        index_(index),
        forwarding_(forwarding),
        ownership_(ownership),
        snapshot_(snapshot) {}

  // A trace ends at the functions that hand out blocks.
  CalleeKind classify(Address function, std::string_view name);

  std::vector<PointerOrigin> describe(std::span<const ValueSource> sources);

 private:
  const KnownAllocator* stripped_allocator_in(const LoadedModule& module) const;
  bool is_stripped_allocator(const LoadedModule& module, Address function);
  bool is_own_interface(const LoadedModule& module, std::string_view name) const;
  PointerOrigin of_value(Address value);
  PointerOrigin of_result(const ValueSource& source);
  PointerOrigin of_untraced(Address function) const;
  std::optional<ModuleIndex> heap_of(const ValueSource& source);

  Code& code_;
  const FamilyIndex& index_;
  Forwarding& forwarding_;
  Ownership& ownership_;
  const Snapshot& snapshot_;
  std::map<ModuleIndex, AllocatorCode> stripped_code_;
};

}  // namespace mpiwhy
