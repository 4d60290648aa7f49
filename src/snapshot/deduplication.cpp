#include "snapshot/deduplication.h"

#include <numeric>

#include "base/containers.h"

namespace mpiwhy {
namespace {

// Knows every place in a snapshot that refers to a module by its index.
class Renumbering {
 public:
  explicit Renumbering(const std::vector<ModuleIndex>& new_indexes) : new_indexes_(new_indexes) {}

  template <typename... Parts>
  void apply(Parts&... parts) {
    (of(parts), ...);
  }

 private:
  void of(ModuleIndex& index) { index = new_indexes_.at(index); }
  void of(Binding& binding) { apply(binding.provider, binding.heap); }
  void of(MpiUse& use) { apply(use.linked_with, use.served_by); }
  void of(Module& module) { apply(module.bindings, module.mpi_use); }
  void of(Viewpoint& view) { apply(view.module, view.bindings); }
  void of(SelectedFrame& selected) { of(selected.viewpoint); }
  void of(TlsBlock& block) { of(block.module); }
  void of(Pointer& pointer) { apply(pointer.owner, pointer.tls, pointer.disowned_by); }
  void of(PointerOrigin& origin) { of(origin.heap); }
  void of(AllocatorCall& call) {
    apply(call.provider, call.heap, call.caller, call.pointer, call.origins, call.declined_by);
  }
  void of(Crash& crash) {
    apply(crash.allocator_call, crash.heaps.in_use, crash.heaps.intact, crash.unnamed_allocator);
  }
  void of(Operation& call) { of(call.device_buffer); }
  void of(Thread& thread) { of(thread.mpi); }
  void of(CudaState& cuda) { of(cuda.fault); }

  template <typename Optional>
  requires requires(Optional value) { value.has_value(); }
  void of(Optional& value) {
    if (value) of(*value);
  }

  template <typename T>
  void of(std::vector<T>& items) {
    for (T& item : items) of(item);
  }

  const std::vector<ModuleIndex>& new_indexes_;
};

SortedModules sorted_modules(const Snapshot& process) {
  const SharedVector<Module>& modules = process.modules;
  std::vector<ModuleIndex> order(modules.size());
  std::iota(order.begin(), order.end(), 0);
  // Copies of one file stay in the order of their bases.
  const auto key = [&](ModuleIndex index) {
    return std::pair(!modules[index].is_program, std::string_view(modules[index].path));
  };
  if (!process.bases.empty()) sort_by(order, key);
  SortedModules sorted{{}, std::vector<ModuleIndex>(order.size())};
  for (const ModuleIndex old : order) {
    sorted.new_indexes[old] = sorted.modules.size();
    sorted.modules.edit().push_back(modules[old]);
  }
  Renumbering(sorted.new_indexes).apply(sorted.modules.edit());
  return sorted;
}

void use_modules(Snapshot& process, const SortedModules& sorted) {
  process.modules = sorted.modules;
  const std::vector<Address> bases = process.bases;
  for (std::size_t old = 0; old < bases.size(); ++old)
    process.bases.at(sorted.new_indexes.at(old)) = bases[old];
  Renumbering(sorted.new_indexes)
      .apply(process.threads, process.crash, process.caller, process.selected, process.asked,
             process.cuda);
}

constexpr std::size_t mix(std::size_t hash, std::size_t value) { return hash * 31 + value; }

std::size_t hash_of(const std::vector<Binding>& bindings) {
  std::size_t hash = 0;
  for (const Binding& each : bindings)
    hash = mix(mix(hash, each.provider), static_cast<std::size_t>(each.basis));
  return hash;
}

}  // namespace

void make_position_independent(Snapshot& process) {
  use_modules(process, sorted_modules(process));
  const auto subtract_base = [&](Frame& frame) {
    if (const Module* module = process.module_of(frame))
      frame.pc = frame.pc - process.base_of(*module).value();
  };
  for (Thread& thread : process.threads) {
    if (thread.start) subtract_base(*thread.start);
    std::vector<Frame>& frames = thread.frames.edit();
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      subtract_base(*frame);
      if (frame->is_python && frame != frames.rbegin()) frame->pc = std::prev(frame)->pc;
    }
  }
}

std::size_t SharingPool::Hash::operator()(const SharedVector<Module>& modules) const {
  std::size_t hash = 0;
  for (const Module& each : modules)
    hash = mix(mix(hash, std::hash<std::string>()(each.path)), hash_of(each.bindings));
  return hash;
}

std::size_t SharingPool::Hash::operator()(const SharedVector<Frame>& frames) const {
  std::size_t hash = 0;
  for (const Frame& each : frames) hash = mix(mix(hash, each.pc.value()), each.line.value_or(0));
  return hash;
}

std::size_t SharingPool::Hash::operator()(const Boxed<Viewpoint>& view) const {
  return mix(view->module, hash_of(view->bindings));
}

void SharingPool::share(Snapshot& process) {
  auto known = modules_.find(process.modules);
  if (known == modules_.end())
    known = modules_.emplace(process.modules, sorted_modules(process)).first;
  use_modules(process, known->second);
  if (process.caller) process.caller = *views_.insert(process.caller).first;
  for (Thread& thread : process.threads) thread.frames = *stacks_.insert(thread.frames).first;
}

}  // namespace mpiwhy
