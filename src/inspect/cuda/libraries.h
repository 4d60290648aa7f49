// The CUDA driver and runtimes that are loaded.
#pragma once

#include "inspect/environment.h"
#include "process/code.h"
#include "snapshot/cuda.h"

namespace mpiwhy {

// Null if there is none.
const LoadedModule* find_driver(const Process& process);

// Fills in the driver's path, version and whether it is the stub.
void describe_driver(const Process& process, const LoadedModule& driver, CudaState& state);

// A runtime unloads the stub again, so this looks at what LD_LIBRARY_PATH would have given it.
void look_for_stub_on_path(const Environment& environment, CudaState& state);

std::vector<CudaRuntime> find_cuda_runtimes(const Process& process);

}  // namespace mpiwhy
