// Finds the recorder's records in a process, and turns records into contexts.
#pragma once

#include <optional>

#include "base/error.h"
#include "inspect/cuda/watched_calls.h"
#include "inspect/threads/stacks.h"

namespace mpiwhy {

// Nothing if no recorder is loaded.
std::optional<Known<CudaRecords>> find_cuda_records(Process& process);

// Adds the contexts, the calls that matter, and the devices that the driver named.
void add_recorded(const CudaRecords& records, Process& process, const Symbolizer& symbolizer,
                  Snapshot& snapshot, CudaState& state);

// "GPU-8f1c...". Nothing if they are all zero.
std::optional<std::string> uuid_text(const std::array<std::uint8_t, 16>& bytes);

}  // namespace mpiwhy
