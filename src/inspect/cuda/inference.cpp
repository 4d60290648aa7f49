#include "inspect/cuda/inference.h"

#include <array>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/cuda/gpu_calls.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kDevice = "/dev/nvidia";
// cuInit maps 64 KiB, write-only, of every GPU that it can see. A context maps at least this much.
constexpr std::uint64_t kMinContextMapping = 2U << 20U;

std::optional<int> minor_of(std::string_view path) {
  const auto minor =
      path.starts_with(kDevice) ? parse_int(path.substr(kDevice.size())) : std::nullopt;
  return minor >= 0 ? minor : std::nullopt;
}

bool is_drivers(const Thread& thread) {
  const std::string name = thread.name.value_or("");
  return name.starts_with("cuda0") || name == "cuda-EvtHandlr" ||
         is_cuda_driver(thread.library.value_or(""));
}

// It has no name, and is in the driver without a call of the program's having led there.
bool may_be_drivers(const Thread& thread) {
  const Wait* wait = thread.gpu_wait();
  return !thread.name && (wait == nullptr || !wait->call) &&
         any_of(thread.frames,
                [](const Frame& each) { return is_cuda_driver(each.module.value_or("")); });
}

// Only a call that needs a context can block like this.
bool is_in_call_with_context(const Thread& thread) {
  constexpr std::array kWords = {"Synchronize", "Memcpy", "Launch"};
  const Wait* wait = thread.gpu_wait();
  return wait != nullptr && wait->call && any_of(kWords, [&](const char* each) {
           return wait->call->find(each) != std::string::npos;
         });
}

CudaContext inferred(std::optional<int> minor, std::string from) {
  CudaContext context;
  context.gpu.minor = minor;
  context.sources = {CudaSource::kInferred};
  context.inferred_from = std::move(from);
  return context;
}

}  // namespace

bool is_unified_memory_device(std::string_view path) { return path == "/dev/nvidia-uvm"; }

CudaSigns infer_cuda(std::span<const Mapping> mappings, std::span<const Thread> threads) {
  CudaSigns signs;
  std::map<int, bool> has_context;
  bool has_control = false;
  bool has_unified_memory = false;
  for (const Mapping& mapping : mappings) {
    has_control = has_control || mapping.path == "/dev/nvidiactl";
    has_unified_memory = has_unified_memory || is_unified_memory_device(mapping.path);
    // gcore loses a device mapping's permissions, so the mapping need not be writable.
    if (const auto minor = minor_of(mapping.path))
      has_context[*minor] |= mapping.readable && mapping.range.size() >= kMinContextMapping;
  }
  // A core has no names of threads, and a cut stack may hide which library started a thread.
  const bool has_driver_thread = find_first(threads, is_drivers) != nullptr;
  const auto is_known = [](const Thread& each) { return !each.cut_because; };
  // Before 530, the driver lets a child keep its mappings of unified memory. With those, the lack
  // of threads is the only sign, so no thread may be one that the driver has started.
  signs.looks_forked =
      has_control && !has_driver_thread &&
      (threads.size() == 1 ||
       (all_of(threads, is_known) && !(has_unified_memory && any_of(threads, may_be_drivers))));
  for (const auto& [minor, has] : has_context) {
    signs.opened_minors.push_back(minor);
    if (has && !signs.looks_forked)
      signs.contexts.push_back(inferred(minor, "a mapping of that GPU's device file"));
  }
  const auto is_handler = [](const Thread& each) { return each.name == "cuda-EvtHandlr"; };
  const Thread* caller = find_first(threads, is_in_call_with_context);
  if (signs.contexts.empty() && !signs.looks_forked) {
    if (find_first(threads, is_handler) != nullptr) {
      signs.contexts.push_back(inferred(std::nullopt, "the driver's thread cuda-EvtHandlr"));
    } else if (caller != nullptr) {
      signs.contexts.push_back(inferred(std::nullopt, "a thread in " + *caller->wait->call));
    }
  }
  // The driver's first thread is there even after cuInit has failed.
  signs.is_initialized = !has_context.empty() || has_unified_memory || !signs.contexts.empty();
  signs.may_be_initialized = find_first(threads, [](const Thread& each) {
                               return !each.name && is_drivers(each);
                             }) != nullptr;
  return signs;
}

}  // namespace mpiwhy
