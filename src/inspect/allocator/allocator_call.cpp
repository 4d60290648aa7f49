#include "inspect/allocator/allocator_call.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/loader/slots.h"
#include "known/glibc.h"
#include "process/value_trace.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxCallDepth = 24;
constexpr std::size_t kMaxWrapperFrames = 3;
constexpr std::size_t kMaxExportsSearched = 500;

// How one frame came to be inside a function of the family.
struct Entrance {
  const FamilyFunction* first = nullptr;  // the first of the family on the way
  Definition first_definition;
  const FamilyFunction* last = nullptr;  // the function that the frame's code belongs to
  Definition last_definition;
  std::vector<Address> called;             // see CallOnStack
  std::optional<ModuleIndex> tail_caller;  // a function between the two that left no frame
  bool is_by_address = false;
};

class CallFinder {
 public:
  CallFinder(Code& code, const LinkMap& link_map, const FamilyIndex& index,
             std::span<const UnwoundFrame> frames)
      : code_(code),
        process_(code.process()),
        link_map_(link_map),
        index_(index),
        frames_(frames) {}

  std::optional<FoundCall> find() {
    for (std::size_t depth = 0; depth < std::min(frames_.size(), kMaxCallDepth); ++depth) {
      if (const auto entrance = entrance_at(depth)) return describe(depth, *entrance);
    }
    return std::nullopt;
  }

 private:
  FoundCall describe(std::size_t inner_depth, Entrance inner) {
    // realloc may call malloc and free, and operator delete may call free. The user's call is the
    // outermost of such a run.
    std::size_t depth = inner_depth;
    Entrance outer = inner;
    for (std::size_t next = depth + 1; next < frames_.size() && next <= depth + kMaxWrapperFrames;
         ++next) {
      const auto entrance = entrance_at(next);
      if (!entrance || (next > depth + 1 && !is_one_allocator(next, depth + 1))) continue;
      outer = *entrance;
      depth = next;
      // Only inside one allocator is the outer argument the better one: a wrapper may shift it.
      if (outer.last_definition.module == inner.last_definition.module &&
          outer.last->takes_pointer()) {
        inner = outer;
        inner_depth = depth;
      }
    }

    FoundCall call{outer.first, outer.first_definition, inner.last, inner.last_definition};
    if (depth + 1 < frames_.size()) {
      call.caller_frame = depth + 1;
      if (const LoadedModule* module = module_of(depth + 1)) call.caller = module->index;
    }
    if (outer.tail_caller && outer.tail_caller != call.caller) {
      call.caller = outer.tail_caller;
      call.caller_left_no_frame = true;
    }
    call.is_by_address = outer.is_by_address;
    call.on_stack = {frames_, inner_depth, inner.last_definition.address, inner.called};
    return call;
  }

  const LoadedModule* module_of(std::size_t depth) const {
    return process_.module_at(frames_[depth].site());
  }

  bool is_one_allocator(std::size_t outer, std::size_t inner) const {
    return module_of(outer) == module_of(inner) ||
           (module_of(inner) != nullptr &&
            heap_behind(process_, *module_of(outer)) == module_of(inner)->index);
  }

  const FamilyEntry* entry_at(Address address) const {
    const LoadedModule* module = process_.module_at(address);
    return module != nullptr ? index_.of(module->index).entry_at(address) : nullptr;
  }

  std::optional<Entrance> entrance_at(std::size_t depth) {
    const LoadedModule* module = module_of(depth);
    if (module == nullptr) return std::nullopt;
    const ModuleFamily& family = index_.of(module->index);
    if (family.entries.empty() && family.known == nullptr) return std::nullopt;
    const bool has_caller = depth + 1 < frames_.size() && !frames_[depth + 1].is_signal_return;
    const Instruction* call = has_caller ? code_.call_before(frames_[depth + 1].pc()) : nullptr;
    const auto callee =
        call != nullptr ? trace_called_address(code_, frames_, depth + 1) : std::nullopt;
    if (callee) {
      const auto path = code_.jump_path(*callee, frames_[depth].site());
      if (!path.empty()) return entrance_by_path(*call, path);
      // Before glibc 2.34, the first call jumps on through a hook, to a copy of the function.
      const Address function = code_.past_stubs(*callee);
      if (is_libc(module->path) && module->contains(function) && entry_at(function) != nullptr)
        return entrance_by_path(*call, code_.jump_path(*callee, function));
    }
    return entrance_by_search(depth, *module, !callee);
  }

  // The call instruction says where it went, and tail calls lead on from there to the frame.
  std::optional<Entrance> entrance_by_path(const Instruction& call,
                                           const std::vector<Address>& path) {
    Entrance entrance;
    entrance.called = {path.front()};
    const FamilyFunction* named = function_of_slot(call);
    entrance.is_by_address = named == nullptr && !call.operands.front().is_immediate() &&
                             entry_at(path.front()) != nullptr;
    for (const Address function : path) {
      const ModuleIndex module = process_.module_at(function)->index;
      if (const FamilyEntry* entry = entry_at(function)) {
        // The slot's name is what the source called; the address may have several.
        entrance.last = named != nullptr ? named : entry->function;
        entrance.last_definition = {module, function};
        if (entrance.first == nullptr) {
          entrance.first = entrance.last;
          entrance.first_definition = entrance.last_definition;
        }
        named = nullptr;
        continue;
      }
      const Instruction* stub = code_.stub_at(function);
      if (stub != nullptr && named != nullptr) continue;  // a non-PIE program's PLT entry
      named = stub != nullptr ? function_of_slot(*stub) : nullptr;
      // Without a PLT a whole function may be one such jump. It then has an unwind entry to itself.
      const auto bounds = code_.function_at(function);
      const bool is_plt =
          stub != nullptr && !(bounds && bounds->start == function && bounds->end == stub->next());
      if (entrance.first == nullptr && !is_plt) entrance.tail_caller = module;
    }
    if (entrance.first == nullptr) return std::nullopt;
    return entrance;
  }

  // The call was indirect, so any entry of the module that leads to the frame may have been it.
  std::optional<Entrance> entrance_by_search(std::size_t depth, const LoadedModule& module,
                                             bool may_be_tail_call) {
    const FamilyEntry* best = nullptr;
    std::size_t shortest = SIZE_MAX;
    for (const FamilyEntry& entry : index_.of(module.index).entries) {
      const auto path = code_.jump_path(entry.address, frames_[depth].site());
      // What an allocator reaches through a slot, as calloc does memset, anyone else can call too.
      const auto is_stub = [&](Address function) { return code_.stub_at(function) != nullptr; };
      if (path.empty() || path.size() >= shortest ||
          std::any_of(path.begin(), path.end() - 1, is_stub) ||
          (path.size() > 1 && is_public(module, path.back()))) {
        continue;
      }
      best = &entry;
      shortest = path.size();
    }
    if (best == nullptr || (shortest > 1 && !may_be_tail_call)) return std::nullopt;
    const Definition definition{module.index, best->address};
    Entrance entrance{best->function, definition, best->function, definition};
    const auto module_between =
        depth + 1 < frames_.size() ? only_tail_caller(module_of(depth + 1), *best) : std::nullopt;
    if (module_between) entrance.called = exports_that_jump_to(*module_between, best->address);
    if (!entrance.called.empty() || !best->exported) entrance.tail_caller = module_between;
    return entrance;
  }

  static bool is_public(const LoadedModule& module, Address function) {
    const auto symbol = module.symbol_at(function);
    return symbol && module.exported(symbol->name);
  }

  std::vector<Address> exports_that_jump_to(ModuleIndex index, Address entry) {
    const LoadedModule& module = process_.modules()[index];
    const std::vector<Symbol> exports =
        SymbolTable{module.image->dynamic().symbols(), module.image->dynamic().strings()}
            .functions();
    std::vector<Address> found;
    if (exports.size() > kMaxExportsSearched) return found;
    for (const Symbol& each : exports) {
      const Address function = module.place(each.address);
      if (!code_.jump_path(function, entry).empty()) found.push_back(function);
    }
    return found;
  }

  // If the calling frame's own slot leads elsewhere, a function that it called through a pointer
  // must have jumped here. That names a module only when just one is bound to this definition.
  std::optional<ModuleIndex> only_tail_caller(const LoadedModule* visible,
                                              const FamilyEntry& entry) {
    if (!entry.exported) return process_.module_at(entry.address)->index;
    if (visible == nullptr) return std::nullopt;
    const auto seen = link_map_.look_up(visible->index, entry.function->symbol);
    if (!seen || seen->address == entry.address) return std::nullopt;
    std::vector<ModuleIndex> bound;
    for (const LoadedModule& module : process_.modules()) {
      if (module.contains(entry.address)) continue;
      for (const Slot& slot : index_.of(module.index).slots) {
        if (slot.symbol != entry.function->symbol) continue;
        const auto resolved = resolve_slot(code_, link_map_, module, slot);
        if (resolved && resolved->bound && resolved->definition.address == entry.address) {
          add_once(bound, module.index);
        }
      }
    }
    return bound.size() == 1 ? std::optional(bound.front()) : std::nullopt;
  }

  const FamilyFunction* function_of_slot(const Instruction& instruction) const {
    const Operand& operand = instruction.operands.front();
    const LoadedModule* module = process_.module_at(instruction.address);
    if (!operand.is_fixed_memory() || module == nullptr) return nullptr;
    const Slot* slot = index_.slot_at(*module, Address(operand.number));
    return slot != nullptr ? family_function(slot->symbol) : nullptr;
  }

  Code& code_;
  Process& process_;
  const LinkMap& link_map_;
  const FamilyIndex& index_;
  std::span<const UnwoundFrame> frames_;
};

}  // namespace

std::optional<FoundCall> find_allocator_call(Code& code, const LinkMap& link_map,
                                             const FamilyIndex& index,
                                             std::span<const UnwoundFrame> frames) {
  return CallFinder(code, link_map, index, frames).find();
}

// "*** Error in `./app': free(): invalid pointer: 0x0000000001c3a010 ***"
std::optional<Address> pointer_in_message(std::string_view abort_message) {
  constexpr std::array kAboutTheArgument = {": free(): ", ": double free ",
                                            ": munmap_chunk(): ", ": realloc(): "};
  const auto is_said = [&](const char* words) {
    return abort_message.find(words) != std::string_view::npos;
  };
  const auto words = split(abort_message, " ");
  if (words.size() < 2 || words.back() != "***" ||
      find_first(kAboutTheArgument, is_said) == nullptr)
    return std::nullopt;
  const auto number = parse_literal(words[words.size() - 2]);
  return number ? std::optional(Address(*number)) : std::nullopt;
}

}  // namespace mpiwhy
