// Asks the driver, through a debugger, for each thread's context and each primary context.
#pragma once

#include "process/process.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// It runs code in the target, so only `--query` leads here. It makes only calls that read: cuInit,
// a retain or any runtime call would create state.
void add_queried(Target& target, const LoadedModule& driver, Snapshot& snapshot, CudaState& state);

}  // namespace mpiwhy
