// The CUDA driver and runtimes that are loaded.
#pragma once

#include "machine/code.h"
#include "model/cuda.h"

namespace mpiwhy {

// Null if there is none.
const LoadedModule* find_driver(const Process& process);

// Fills in the driver's path, version and whether it is the stub.
void describe_driver(Code& code, const LoadedModule& driver, CudaState& state);

std::vector<CudaRuntime> find_cuda_runtimes(const Process& process);

}  // namespace mpiwhy
