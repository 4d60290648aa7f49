// The words for contexts and the calls that made them, which findings and reports share.
#pragma once

#include <string>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// "the main thread", or "thread 4712"; without its tid, "another thread".
std::string thread_phrase(const Snapshot& process, int tid, bool with_tid = true);

// "by the main thread, in setup() in libsolver.so (solver.c:8), before MPI_Init".
std::string origin_phrase(const Snapshot& process, const CudaCall& call, bool with_tid = true);

// "GPU-8f1c... (its device 0)".
std::string gpu_phrase(const CudaContext& context);

// "recorded and reported".
std::string sources_phrase(const CudaContext& context);

// "CUDA_VISIBLE_DEVICES is 0,1", "... is empty" or "... is not set".
std::string variable_phrase(const std::optional<std::string>& value);

// "Open MPI (libmpi.so.40) cannot take device pointers: it was built without CUDA".
std::string describe(const TransportLayer& layer);

}  // namespace mpiwhy
