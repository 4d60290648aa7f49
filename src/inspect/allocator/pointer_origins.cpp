#include "inspect/allocator/pointer_origins.h"

#include <array>

#include "base/containers.h"
#include "process/flow.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

using Kind = PointerOrigin::Kind;

constexpr std::size_t kMaxOrigins = 8;

// A function of the C or C++ library whose manual says to free what it gives.
struct AllocatingFunction {
  std::string_view name;
  CalleeKind kind = CalleeKind::kReturnsResult;
  std::optional<std::size_t> buffer;  // it allocates only if this argument, from 0, is null
};

constexpr CalleeKind kReturns = CalleeKind::kReturnsResult;
constexpr CalleeKind kStores = CalleeKind::kStoresResult;
constexpr auto kAllocatingFunctions = std::to_array<AllocatingFunction>({
    {"strdup"},
    {"__strdup"},
    {"strndup"},
    {"__strndup"},
    {"wcsdup"},
    {"tempnam"},
    {"canonicalize_file_name"},
    {"get_current_dir_name"},
    {"backtrace_symbols"},
    {"realpath", kReturns, 1},
    {"getcwd", kReturns, 0},
    {"__cxa_demangle", kReturns, 1},
    {"asprintf", kStores},
    {"vasprintf", kStores},
    {"__asprintf_chk", kStores},
    {"__vasprintf_chk", kStores},
    {"getline", kStores},
    {"getdelim", kStores},
    {"__getdelim", kStores},
});

const AllocatingFunction* allocating_function(std::string_view name) {
  return find_first(kAllocatingFunctions, [&](const auto& each) { return each.name == name; });
}

bool is_given_null(Code& code, Address call, std::size_t argument) {
  const Register name = code.architecture().arguments[argument];
  const auto ways = flow_on_approaches(code, *code.at(call));
  return all_of(ways, [&](const FlowState& each) { return each.get(name) == FlowValue(); });
}

// The heap that the module allocates from. Where malloc decides it, as for libc, only that counts.
std::optional<ModuleIndex> only_heap_of(const Module& module) {
  std::vector<ModuleIndex> heaps;
  for (const Binding& binding : module.bindings) {
    if (binding.symbol == "malloc" && module.is_system_runtime()) return binding.heap;
    if (binding.heap && binding.basis == Binding::Basis::kRead &&
        family_function(binding.symbol)->gives_pointer())
      add_once(heaps, *binding.heap);
  }
  return heaps.size() == 1 ? std::optional(heaps.front()) : std::nullopt;
}

}  // namespace

bool PointerOrigins::is_own_interface(const LoadedModule& module, std::string_view name) const {
  return is_own_allocating_function(name) && index_.allocator_in(module) != nullptr;
}

const KnownAllocator* PointerOrigins::stripped_allocator_in(const LoadedModule& module) const {
  return index_.of(module.index).known == nullptr ? index_.allocator_in(module) : nullptr;
}

bool PointerOrigins::is_stripped_allocator(const LoadedModule& module, Address function) {
  const KnownAllocator* known = stripped_allocator_in(module);
  if (known == nullptr) return false;
  ownership_.note_allocator(module);
  return stripped_code_.try_emplace(module.index, code_, module, *known)
      .first->second.has(function);
}

CalleeKind PointerOrigins::classify(Address function, std::string_view name) {
  const LoadedModule* module = code_.process().module_at(function);
  if (module == nullptr) return CalleeKind::kOrdinary;
  const FamilyEntry* entry = index_.of(module->index).entry_at(function);
  if (entry != nullptr && !entry->function->gives_pointer()) return CalleeKind::kSystem;
  if (entry != nullptr || is_own_interface(*module, name)) {
    const std::string_view symbol = entry != nullptr ? entry->function->symbol : name;
    return symbol.ends_with("posix_memalign") ? kStores : kReturns;
  }
  const Module& described = snapshot_.modules[module->index];
  if (name.empty() && !described.is_system_runtime() && is_stripped_allocator(*module, function))
    return kReturns;
  // A module that merely has an allocator linked in is the user's code for the most part.
  const bool is_allocator_library =
      described.allocator && !described.is_program && stripped_allocator_in(*module) == nullptr;
  if (!described.is_system_runtime() && !is_allocator_library) return CalleeKind::kOrdinary;
  const AllocatingFunction* known = allocating_function(name);
  return known != nullptr ? known->kind : CalleeKind::kSystem;
}

std::vector<PointerOrigin> PointerOrigins::describe(std::span<const ValueSource> sources) {
  std::vector<PointerOrigin> origins;
  if (sources.size() > kMaxOrigins) origins.emplace_back();
  for (const ValueSource& source : sources.first(std::min(sources.size(), kMaxOrigins))) {
    add_once(origins, source.kind == ValueSource::Kind::kValue    ? of_value(Address(source.value))
                      : source.kind == ValueSource::Kind::kResult ? of_result(source)
                                                                  : of_untraced(source.function));
  }
  return origins;
}

PointerOrigin PointerOrigins::of_value(Address value) {
  const Pointer pointer = ownership_.locate(value);
  const std::string description =
      fmt::format("{}, which is {}", value, pointer_phrase(snapshot_, pointer));
  switch (pointer.place) {
    case Pointer::Place::kStack:
    case Pointer::Place::kStaticData:
    case Pointer::Place::kStaticTls:
    case Pointer::Place::kMappedFile: return {Kind::kNoHeap, std::nullopt, description};
    case Pointer::Place::kHeap:
      if (!pointer.owner || pointer.certainty == Certainty::kPossible) return {};
      if (pointer.state == Pointer::State::kFreed)
        return {Kind::kFreed, pointer.owner, description};
      return {pointer.state == Pointer::State::kInterior ? Kind::kInterior : Kind::kBlock,
              pointer.owner, description};
    default: return {};
  }
}

PointerOrigin PointerOrigins::of_result(const ValueSource& source) {
  const auto heap = heap_of(source);
  if (!heap) return {};
  const FamilyFunction* function = family_function(source.name);
  const auto offset = static_cast<std::int64_t>(source.value);
  return {offset == 0 ? Kind::kBlock : Kind::kInterior, heap,
          fmt::format("{}what {} of {} gave to {}, which is memory from {}",
                      offset == 0 ? "" : fmt::format("{:+} bytes from ", offset),
                      function != nullptr   ? function->name() + "()"
                      : source.name.empty() ? "the allocator"
                                            : fmt::format("{}()", source.name),
                      module_name(snapshot_, code_.process().module_at(source.function)->index),
                      module_name(snapshot_, code_.process().module_at(source.call)->index),
                      allocator_label(snapshot_, *heap))};
}

std::optional<ModuleIndex> PointerOrigins::heap_of(const ValueSource& source) {
  const LoadedModule* module = code_.process().module_at(source.function);
  if (module == nullptr) return std::nullopt;
  if (const FamilyEntry* entry = index_.of(module->index).entry_at(source.function))
    return forwarding_.heap_of({module->index, source.function}, *entry->function);
  if (source.name.empty() ? is_stripped_allocator(*module, source.function)
                          : is_own_interface(*module, source.name))
    return module->index;
  const AllocatingFunction* known = allocating_function(source.name);
  if (known == nullptr || (known->buffer && !is_given_null(code_, source.call, *known->buffer)))
    return std::nullopt;
  // An allocator that has a strdup of its own has no slot for malloc.
  const Module& library = snapshot_.modules[module->index];
  if (library.allocator && !library.is_glibc()) return module->index;
  return only_heap_of(library);
}

// A library's function most often returns a block that the library has allocated.
PointerOrigin PointerOrigins::of_untraced(Address function) const {
  const LoadedModule* module = code_.process().module_at(function);
  if (module == nullptr || snapshot_.modules[module->index].is_system_runtime()) return {};
  const auto heap = only_heap_of(snapshot_.modules[module->index]);
  if (!heap) return {};
  return {Kind::kUnknown, heap,
          fmt::format("the result of a function of {}, which gets its memory from {}",
                      module_name(snapshot_, module->index), allocator_label(snapshot_, *heap))};
}

}  // namespace mpiwhy
