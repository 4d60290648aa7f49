// Every place in a snapshot that refers to a module by its index.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

template <typename Visit>
class ModuleIndexes {
 public:
  explicit ModuleIndexes(Visit visit) : visit_(visit) {}

  void of(ModuleIndex& index) { visit_(index); }
  void of(Binding& binding) { all(binding.provider, binding.heap); }
  void of(MpiUse& use) { all(use.linked_with, use.served_by); }
  void of(Module& module) { all(module.bindings, module.mpi_use); }
  void of(Viewpoint& view) { all(view.module, view.bindings); }
  void of(SelectedFrame& selected) { of(selected.viewpoint); }
  void of(TlsBlock& block) { of(block.module); }
  void of(Pointer& pointer) { all(pointer.owner, pointer.tls, pointer.disowned_by); }
  void of(PointerOrigin& origin) { of(origin.heap); }
  void of(AllocatorCall& call) {
    all(call.provider, call.heap, call.caller, call.pointer, call.origins, call.declined_by);
  }
  void of(Crash& crash) {
    all(crash.allocator_call, crash.heaps.in_use, crash.heaps.intact, crash.unnamed_allocator);
  }
  void of(Operation& call) { of(call.device_buffer); }
  void of(Thread& thread) { of(thread.mpi); }
  void of(CudaState& cuda) { of(cuda.fault); }
  void of(Snapshot& each) {
    all(each.modules, each.threads, each.crash, each.caller, each.selected, each.asked, each.cuda);
  }

  template <typename T>
  void of(std::optional<T>& value) {
    if (value) of(*value);
  }

  template <typename T>
  void of(Boxed<T>& value) {
    if (value) of(*value);
  }

  template <typename T>
  void of(std::vector<T>& items) {
    for (T& item : items) of(item);
  }

 private:
  template <typename... Parts>
  void all(Parts&... parts) {
    (of(parts), ...);
  }

  Visit visit_;
};

}  // namespace mpiwhy
