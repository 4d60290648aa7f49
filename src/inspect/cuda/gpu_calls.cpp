#include "inspect/cuda/gpu_calls.h"

#include <algorithm>
#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/threads/entered_call.h"
#include "known/names.h"
#include "known/runtimes.h"

namespace mpiwhy {
namespace {

bool begins_word(std::string_view name, std::string_view prefix) {
  return name.size() > prefix.size() && name.starts_with(prefix) && name[prefix.size()] >= 'A' &&
         name[prefix.size()] <= 'Z';
}

bool is_interface(std::string_view name) {
  return begins_word(name, "cu") || begins_word(name, "cuda") || begins_word(name, "nccl");
}

bool is_nccl(const Frame& frame) {
  return is_library_of(Component::kNccl, frame.module.value_or(""));
}

bool is_in_library(const Frame& frame) {
  const std::string path = frame.module.value_or("");
  return is_cuda_library(path) || base_name(path).starts_with("libmpiwhy-recorder");
}

bool has_name_of_static_runtime(const Frame& frame) {
  constexpr std::array kPrefixes = {"libcudart_static", "__cudart", "cudart::"};
  return frame.function &&
         any_of(kPrefixes, [&](const char* each) { return frame.function->starts_with(each); });
}

}  // namespace

bool is_cuda_driver(std::string_view path) { return base_name(path).starts_with("libcuda.so"); }

// Python wheels add a hash to the name.
bool is_cuda_runtime(std::string_view path) {
  return base_name(path).starts_with("libcudart.so") || base_name(path).starts_with("libcudart-");
}

bool is_cuda_library(std::string_view path) {
  return is_cuda_driver(path) || is_cuda_runtime(path);
}

std::span<const Frame> without_cuda_frames(std::span<const Frame> frames) {
  std::size_t outside = 0;
  bool has_shared_runtime = false;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const Frame& frame = frames[index];
    has_shared_runtime = has_shared_runtime || is_cuda_runtime(frame.module.value_or(""));
    if (is_in_library(frame) || has_name_of_static_runtime(frame)) {
      outside = index + 1;
    } else if (!is_c_library(frame.module.value_or("")) &&  // the runtime starts in pthread_once
               (frame.function || has_shared_runtime)) {
      // The program may have a function called cudaSolve, but not right behind the shared runtime.
      const bool is_entry = !has_shared_runtime && begins_word(*frame.function, "cuda");
      return frames.subspan(is_entry ? index + 1 : outside);
    }
  }
  return frames.subspan(outside);
}

std::optional<Wait> find_gpu_wait(Code& code, const Snapshot& process, const UnwoundStack& stack,
                                  const Thread& thread) {
  const auto is_gpus = [](const Frame& each) {
    return is_cuda_library(each.module.value_or("")) || is_nccl(each);
  };
  std::span<const Frame> frames = thread.frames;
  const auto first = std::find_if(frames.begin(), frames.end(), is_gpus);
  // Any other frame inside CUDA's or NCCL's is a callback or a signal handler.
  const auto is_program = [&](const Frame& each) {
    return each.module != "[vdso]" && process.first_own_frame({&each, 1}) != nullptr;
  };
  if (first == frames.end() || std::any_of(frames.begin(), first, is_program)) return std::nullopt;

  Wait wait{Wait::Kind::kCuda};
  frames = without_cuda_frames({first, frames.end()});
  // NCCL's frames may have pthread_once's frames between them.
  const auto nccl = std::find_if(frames.rbegin(), frames.rend(), is_nccl);
  if (nccl != frames.rend()) {
    wait.kind = Wait::Kind::kNccl;
    frames = {nccl.base(), frames.end()};
  }
  wait.caller_depth = frames.empty() ? thread.frames.back().depth + 1 : frames.front().depth;
  for (std::size_t depth = std::min(wait.caller_depth, stack.frames.size());
       !wait.call && depth-- > first->depth;) {
    if (const auto entered = find_entered_call(code, stack.frames, depth, is_interface, true))
      wait.call = entered->name;
  }
  return wait;
}

}  // namespace mpiwhy
