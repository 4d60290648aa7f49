// Tells the frames of CUDA and NCCL from their caller's frames.
#pragma once

#include <optional>
#include <span>

#include "process/unwinder.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

bool is_cuda_driver(std::string_view path);
bool is_cuda_runtime(std::string_view path);
bool is_cuda_library(std::string_view path);  // either of those

// The frames that are left once the driver's and the runtime's are taken off the inner end, also
// where that runtime is linked into its caller.
std::span<const Frame> without_cuda_frames(std::span<const Frame> frames);

// The CUDA or NCCL call that the thread is in.
std::optional<Wait> find_gpu_wait(Code& code, const Snapshot& process, const UnwoundStack& stack,
                                  const Thread& thread);

}  // namespace mpiwhy
