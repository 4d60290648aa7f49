// Asks the driver, through a debugger, for each thread's context and each primary context.
#pragma once

#include "inspect/cuda/watched_calls.h"
#include "process/process.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// It runs code in the target, so only `--query` leads here. It makes only calls that read: cuInit,
// a retain or any runtime call would create state.
void add_queried(Target& target, const LoadedModule& driver,
                 const std::optional<CudaRecords>& records, Snapshot& snapshot, CudaState& state);

}  // namespace mpiwhy
