// Tells a GPU's memory from the host's.
#pragma once

#include <optional>

#include "inspect/cuda/watched_calls.h"
#include "process/process.h"

namespace mpiwhy {

class DeviceMemory {
 public:
  // `records` may be null.
  DeviceMemory(Process& process, const CudaState& state, const CudaRecords* records,
               std::optional<ModuleIndex> driver)
      : process_(process), state_(state), records_(records), driver_(driver) {}

  // Without a record of its allocation, device memory is only possible: it has no fixed range, and
  // looks like any other mapping that allows no access.
  std::optional<Pointer> locate(Address address) const;

 private:
  std::optional<Pointer> recorded(Address address) const;
  bool is_reserved_by_libc(const Mapping& mapping) const;

  Process& process_;
  const CudaState& state_;
  const CudaRecords* records_;
  std::optional<ModuleIndex> driver_;
};

// Whether the address is where a run through the accessible memory at `start` would end.
bool is_overrun_of(const Memory& memory, Address start, Address address);

}  // namespace mpiwhy
