#include "wording/cuda.h"

#include <array>

#include "base/text.h"

namespace mpiwhy {

std::string thread_phrase(const Snapshot& process, int tid, bool with_tid) {
  if (tid == process.pid) return "the main thread";
  return with_tid ? fmt::format("thread {}", tid) : "another thread";
}

std::string origin_phrase(const Snapshot& process, const CudaCall& call, bool with_tid) {
  constexpr std::array kPhases = {"before MPI_Init", "during MPI_Init", "after MPI_Init",
                                  "during MPI_Finalize", "after MPI_Finalize"};
  std::string text = "by " + thread_phrase(process, call.tid, with_tid);
  if (call.caller() != nullptr) text += ", in " + describe(*call.caller());
  return call.phase ? text + ", " + kPhases.at(static_cast<std::size_t>(*call.phase)) : text;
}

std::string gpu_phrase(const CudaContext& context) {
  if (!context.device) return context.gpu.name();
  if (!context.gpu.is_named()) return fmt::format("its device {}", *context.device);
  return fmt::format("{} (its device {})", context.gpu.name(), *context.device);
}

std::string sources_phrase(const CudaContext& context) {
  if (context.source() == CudaSource::kInferred)
    return fmt::format("likely; inferred from {}", context.inferred_from);
  std::vector<std::string> names;
  for (const CudaSource source : context.sources) {
    if (source != CudaSource::kInferred) names.emplace_back(name_of(source));
  }
  return list_in_words(names) + (context.through_mps ? ", through MPS" : "");
}

std::string variable_phrase(const std::optional<std::string>& value) {
  return "CUDA_VISIBLE_DEVICES is " + (!value ? "not set" : value->empty() ? "empty" : *value);
}

std::string describe(const TransportLayer& layer) {
  const std::string name = fmt::format("{} ({})", layer.name, base_name(layer.module));
  if (!layer.takes_device_pointers)
    return fmt::format("whether {} can take device pointers is unknown: {}", name, layer.reason);
  return fmt::format("{} {} take device pointers: {}", name,
                     *layer.takes_device_pointers ? "can" : "cannot", layer.reason);
}

}  // namespace mpiwhy
