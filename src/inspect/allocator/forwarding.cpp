#include "inspect/allocator/forwarding.h"

#include "base/containers.h"
#include "process/call_hooks.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxHelpers = 24;

// Before a wrapper has run, or where a core has lost its data, nothing leads to the functions that
// it calls. It shows itself by having no way to get memory from the kernel.
bool must_forward(const LoadedModule& module) {
  if (!module.exported("malloc") || can_get_memory_from_kernel(module)) return false;
  const auto finds_next = [](std::string_view name) {
    return name == "dlsym" || name == "dlvsym" || name == "__libc_malloc";
  };
  return !module.image->dynamic().slots(finds_next).empty();
}

// A word that a function reads, or other code that it calls or jumps to.
struct Lead {
  std::uint64_t file_address;
  bool is_word;
};

std::span<const Lead> leads_from(Code& code, const LoadedModule& module, Address function) {
  if (code.process().module_at(function) != &module) return {};
  return code.once_per_file<std::vector<Lead>>(function, [&] {
    std::vector<Lead> leads;
    const auto& listing = code.listing(function);
    for (const Instruction* instruction : listing) {
      for (const Operand& operand : instruction->operands) {
        const Address number(operand.number);
        if (operand.is_immediate() && instruction->transfers_control() &&
            (number < listing.front()->address || number > listing.back()->address))
          leads.push_back({module.file_address(number), false});
        // One instruction may load a pair of registers.
        const bool is_pair = !instruction->parts.empty() && operand.size == 2 * kWordSize;
        const auto word = operand.read && (operand.size == kWordSize || is_pair)
                              ? code.fixed_address(*instruction, operand)
                              : std::nullopt;
        for (std::uint64_t at = 0; word && at < operand.size; at += kWordSize)
          leads.push_back({module.file_address(*word + at), true});
      }
    }
    return leads;
  });
}

}  // namespace

std::optional<ModuleIndex> Forwarding::heap_of(Definition definition,
                                               const FamilyFunction& function) {
  // The empty entry that goes in first also ends a circle of wrappers.
  const auto [entry, is_new] = heaps_.try_emplace(definition.address);
  if (is_new) entry->second = follow(definition, function);
  return entry->second;
}

std::optional<ModuleIndex> Forwarding::follow(Definition definition,
                                              const FamilyFunction& function) {
  const LoadedModule& module = process_.modules()[definition.module];
  const ModuleFamily& family = index_.of(module.index);
  if (module.image == nullptr) return std::nullopt;
  if (is_front(module)) return heap_behind(process_, module);
  const bool is_entry = family.entry_at(definition.address) != nullptr;
  const bool only_forwards = family.known == nullptr && must_forward(module);
  if (only_forwards && !process_.state().is_relocated) return std::nullopt;
  const bool has_heap = family.known != nullptr || (family.entry("malloc") != nullptr &&
                                                    !only_forwards && !is_wrapper(module));
  // An allocator's C functions are its own. The exceptions are written in terms of other functions
  // of the family, which another library may have won.
  const bool may_forward = function.is_operator() || function.symbol.ends_with("reallocarray");
  if (has_heap && is_entry && !may_forward) return own_heap(module);

  const Forwards found = find_forward(definition, function);
  if (found.best) return heap_of(found.best->to, *found.best->function);
  if (has_heap && is_entry && !found.has_lost_slot) return own_heap(module);
  return std::nullopt;
}

// Until glibc 2.34 an allocator could also take over through libc's hook variables.
std::optional<ModuleIndex> Forwarding::own_heap(const LoadedModule& module) {
  if (index_.of(module.index).known == nullptr) return module.index;
  const auto is_hook = [](std::string_view name) { return name == "__free_hook"; };
  struct HookSlots : std::vector<Slot> {};
  const auto find = [&] { return HookSlots{module.image->dynamic().slots(is_hook)}; };
  for (const Slot& slot : module.image->facts<HookSlots>(find)) {
    const auto variable = process_.memory().pointer(module.place(slot.address));
    const auto hook = variable ? process_.memory().pointer(*variable) : std::nullopt;
    const LoadedModule* hooked_by = hook ? process_.module_at(*hook) : nullptr;
    if (hooked_by == nullptr || hooked_by == &module) continue;
    if (index_.of(hooked_by->index).known == nullptr) return std::nullopt;
    return hooked_by->index;
  }
  return module.index;
}

// A real allocator may hand foreign pointers on to the next free, so malloc must forward too.
bool Forwarding::is_wrapper(const LoadedModule& module) {
  const FamilyEntry* entry = index_.of(module.index).entry("malloc");
  const auto forward = find_forward({module.index, entry->address}, *entry->function).best;
  return forward && forward->to.module != module.index;
}

// Looks through the function and its helpers for a slot or pointer that leads to a function of the
// family with the same role. A function in another module is the better answer.
Forwarding::Forwards Forwarding::find_forward(Definition definition,
                                              const FamilyFunction& function) {
  const LoadedModule& module = process_.modules()[definition.module];
  std::optional<Forward> inside;
  bool has_lost_slot = false;
  std::vector<Address> helpers = {definition.address};
  for (std::size_t i = 0; i < helpers.size() && i < kMaxHelpers; ++i) {
    for (const auto& [file_address, is_word] : leads_from(code_, module, helpers[i])) {
      std::optional<Forward> forward;
      const Address lead = module.place(file_address);
      if (is_word) {
        forward = forward_through(module, lead);
        const Slot* slot = index_.slot_at(module, lead);
        if (!forward && slot != nullptr && family_function(slot->symbol)->role == function.role)
          has_lost_slot = true;
      } else {
        const FamilyEntry* entry = index_.of(module.index).entry_at(lead);
        if (entry != nullptr) forward = Forward{{module.index, lead}, entry->function};
        add_once(helpers, lead);
      }
      if (!forward || forward->to.address == definition.address ||
          forward->function->role != function.role) {
        continue;
      }
      if (forward->to.module != module.index) return {forward};
      if (!inside) inside = forward;
    }
    // An operator that calls the module's own malloc is settled; its other helpers only throw.
    if (inside && function.is_operator()) break;
  }
  if (has_lost_slot) return {std::nullopt, true};
  return {inside};
}

// A hook may have rewritten the slot. But a hook is the start of a function, and is not in libc or
// in an allocator: anything else there is damage.
std::optional<ResolvedSlot> Forwarding::resolve(const LoadedModule& module,
                                                const Slot& slot) const {
  const auto resolved = resolve_slot(code_, link_map_, module, slot);
  if (!resolved || !resolved->bound) return resolved;
  const auto [holder, address] = resolved->definition;
  if (process_.modules()[holder].image == nullptr) return resolved;
  const ModuleFamily& family = index_.of(holder);
  const auto is_it = [&](const FamilyEntry& each) {
    return each.address == resolved->definition.address &&
           each.function->role == family_function(slot.symbol)->role;
  };
  if (find_first(family.entries, is_it) != nullptr) return resolved;
  const auto function = code_.function_at(address);
  const bool is_start = function ? function->start == address : process_.is_code(address);
  return is_start && family.known == nullptr && !process_.modules()[holder].is_loader()
             ? resolved
             : std::nullopt;
}

std::optional<Forwarding::Forward> Forwarding::forward_through(const LoadedModule& module,
                                                               Address word) {
  if (const Slot* slot = index_.slot_at(module, word)) {
    const auto resolved = resolve(module, *slot);
    if (!resolved) return std::nullopt;
    return Forward{resolved->definition, family_function(slot->symbol)};
  }
  // A pointer from dlsym(RTLD_NEXT).
  auto value = process_.memory().pointer(word);
  if (value) value = past_call_hook(process_, *value);
  const LoadedModule* holder = value ? process_.module_at(*value) : nullptr;
  const FamilyEntry* entry =
      holder != nullptr ? index_.of(holder->index).entry_at(*value) : nullptr;
  if (entry == nullptr) return std::nullopt;
  return Forward{{holder->index, *value}, entry->function};
}

}  // namespace mpiwhy
