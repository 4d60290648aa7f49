#include "store/soundness.h"

#include <algorithm>

#include "base/rank_set.h"
#include "model/allocator_family.h"

namespace mpiwhy {
namespace {

class Check {
 public:
  explicit Check(const Snapshot& process) : process_(process) {}

  template <typename T>
  bool operator()(const std::optional<T>& value) const {
    return !value || (*this)(*value);
  }

  template <typename T>
  bool operator()(const std::vector<T>& items) const {
    return std::all_of(items.begin(), items.end(), *this);
  }

  template <typename... Parts>
  bool all(const Parts&... parts) const {
    return ((*this)(parts) && ...);
  }

  bool operator()(ModuleIndex index) const { return index < process_.modules.size(); }

  bool operator()(const Frame& frame) const {
    return !frame.is_python || (frame.function && frame.file);
  }

  bool operator()(const Binding& binding) const {
    return is_family_symbol(binding.symbol) && all(binding.provider, binding.heap);
  }

  bool operator()(const MpiUse& use) const {
    return all(use.linked_with, use.served_by) && process_.modules[use.linked_with].is_mpi() &&
           process_.modules[use.served_by].is_mpi();
  }

  bool operator()(const Module& module) const { return all(module.bindings, module.mpi_use); }
  bool operator()(const Viewpoint& view) const { return all(view.module, view.bindings); }
  bool operator()(const SelectedFrame& each) const { return all(each.frame, each.viewpoint); }
  bool operator()(const TlsBlock& block) const { return all(block.module); }

  bool operator()(const Pointer& pointer) const {
    return all(pointer.owner, pointer.tls, pointer.disowned_by);
  }

  bool operator()(const AllocatorCall& call) const {
    return is_family_symbol(call.symbol) &&
           all(call.provider, call.heap, call.caller, call.caller_frame, call.pointer);
  }

  bool operator()(const Crash& crash) const {
    return (process_.crashed_thread() != nullptr || process_.log) &&
           all(crash.frame, crash.allocator_call);
  }

  bool operator()(const Thread& thread) const {
    const bool needs_frames = thread.wait && thread.wait->is_in_runtime();
    return !(needs_frames && thread.frames.empty()) && all(thread.frames, thread.start) &&
           (!thread.mpi || all(thread.mpi->device_buffer));
  }

  bool operator()(const CudaCall& call) const { return all(call.frames); }

  bool operator()(const CudaContext& context) const {
    return !context.sources.empty() && all(context.creator, context.ender);
  }

  bool operator()(const CudaState& cuda) const {
    return all(cuda.contexts, cuda.ended, cuda.init, cuda.failed_init, cuda.call_after_fork,
               cuda.fault);
  }

 private:
  const Snapshot& process_;
};

}  // namespace

bool is_sound(const Snapshot& process) {
  const bool has_place = !process.rank || (*process.rank >= 0 && (process.size || process.log));
  return has_place && process.size.value_or(0) >= 0 &&
         Check(process).all(process.modules, process.threads, process.crash, process.caller,
                            process.selected, process.asked, process.cuda);
}

}  // namespace mpiwhy
