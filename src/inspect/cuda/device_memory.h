// Tells a GPU's memory from the host's.
#pragma once

#include <optional>

#include "inspect/cuda/watched_calls.h"
#include "process/process.h"

namespace mpiwhy {

// Without a record of its allocation, device memory is only possible: it has no fixed range, and
// looks like any other mapping that allows no access.
std::optional<Pointer> in_device_memory(Process& process, const CudaState& state,
                                        const std::optional<CudaRecords>& records,
                                        std::optional<ModuleIndex> driver, Address address);

// Whether the address is where a run through the accessible memory at `start` would end.
bool is_overrun_of(const Memory& memory, Address start, Address address);

}  // namespace mpiwhy
