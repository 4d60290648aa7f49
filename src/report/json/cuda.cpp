// The `cuda` key of the JSON report.
#include <array>

#include "report/json/parts.h"

namespace mpiwhy {
namespace {

// In the order of their enumeration.
constexpr std::array kPhases = {"before-init", "in-init", "after-init", "in-finalize",
                                "after-finalize"};

Json gpu_json(const Gpu& gpu) {
  return {{"uuid", maybe(gpu.uuid)},
          {"pci", maybe(gpu.pci)},
          {"minor", maybe(gpu.minor)},
          {"model", maybe(gpu.model)},
          {"total_bytes", maybe(gpu.total_memory)},
          {"used_bytes", maybe(gpu.used_memory)}};
}

Json call_json(const std::optional<CudaCall>& call) {
  if (!call) return nullptr;
  return {{"tid", call->tid},
          {"module", maybe(call->library())},
          {"frame", call->caller() != nullptr ? frame_json(*call->caller()) : Json()},
          {"call", call->function},
          {"mpi_phase", call->phase ? named(kPhases, *call->phase) : Json()}};
}

Json context_json(const CudaContext& context) {
  return {
      {"device", maybe(context.device)},
      {"uuid", maybe(context.gpu.uuid)},
      {"pci", maybe(context.gpu.pci)},
      {"minor", maybe(context.gpu.minor)},
      {"handle", hex(context.handle)},
      {"primary", maybe(context.primary)},
      {"creator", call_json(context.creator)},
      {"creator_frames", context.creator ? array_of(context.creator->frames, frame_json) : Json()},
      {"current_on", maybe(context.current_on)},
      {"source", name_of(context.source())},
      {"sources", array_of(context.sources, [](CudaSource each) { return name_of(each); })},
      {"certainty", name_of(context.certainty())},
      {"bytes", maybe(context.memory)},
      {"allocated_bytes", maybe(context.allocated)},
      {"mps", context.through_mps}};
}

Json runtime_json(const CudaRuntime& runtime) {
  return {{"module", runtime.module},
          {"version", maybe(runtime.version)},
          {"static", runtime.is_static}};
}

Json layer_json(const TransportLayer& layer) {
  return {{"name", layer.name},
          {"module", layer.module},
          {"device_pointers", maybe(layer.takes_device_pointers)},
          {"reason", layer.reason}};
}

Json visible_json(const VisibleDevices& visible) {
  if (!visible.is_known && !visible.gpus) return nullptr;
  return {{"value", maybe(visible.value)},
          {"changed_after_init", visible.changed_after_init},
          {"gpus", visible.gpus ? array_of(*visible.gpus, gpu_json) : Json()}};
}

}  // namespace

Json cuda_json(const Snapshot& process) {
  const CudaState none;
  const CudaState& cuda = process.cuda ? *process.cuda : none;
  return {{"driver", maybe(cuda.driver)},
          {"driver_version", maybe(cuda.driver_version)},
          {"driver_api", maybe(cuda.driver_api)},
          {"stub", cuda.stub_because.has_value()},
          {"runtimes", array_of(cuda.runtimes, runtime_json)},
          {"layers", array_of(cuda.layers, layer_json)},
          {"visible_devices", visible_json(cuda.visible)},
          {"gpus", array_of(cuda.node_gpus, gpu_json)},
          {"contexts", array_of(cuda.contexts, context_json)},
          {"contexts_complete",
           process.was_read() && (cuda.all_shown_by || !cuda.driver || cuda.stub_because)}};
}

}  // namespace mpiwhy
