// Asks an allocator, in a replica, whether a pointer is its own.
#pragma once

#include <optional>

#include "base/error.h"
#include "inspect/allocator/identity.h"
#include "process/replica.h"
#include "snapshot/pointer.h"

namespace mpiwhy {

class AllocatorOracle {
 public:
  AllocatorOracle(Replica& replica, Memory& memory, const LoadedModule& module,
                  const KnownAllocator& known)
      : replica_(replica), memory_(memory), module_(module), known_(known) {}

  // The pointer's description if the allocator owns it, and nothing if it says no.
  Known<std::optional<Pointer>> claim(Address address);

  // Some allocators know a large block only by its first and last page. This looks for one of
  // those around an address that they have disowned.
  std::optional<Pointer> claim_middle(Address address, Address lowest);

 private:
  Known<bool> owns(Address address);
  // For an address that mimalloc has disowned.
  Known<std::optional<Pointer>> claim_by_segment(Address address);
  Known<std::optional<Pointer>> claim_by_huge_page(Address address);
  std::optional<std::uint64_t> result_of(std::string_view name, Address argument);
  std::optional<std::uint64_t> size_of(Address block);
  Pointer describe(Address address) const;

  Replica& replica_;
  Memory& memory_;
  const LoadedModule& module_;
  const KnownAllocator& known_;
};

}  // namespace mpiwhy
