#include "values/activation.h"

#include "base/containers.h"
#include "process/signal_frame.h"

namespace mpiwhy {
namespace {

struct FunctionAtSite {
  std::optional<Dwarf_Die> die;
};

struct SlotOfVariable {
  std::optional<std::uint64_t> slot;
  std::uint64_t offset = 0;  // into the variable
};

SlotOfVariable find_variable_slot(const LoadedModule& module, const Architecture& architecture,
                                  std::uint64_t address) {
  const auto symbol = module.image->symbol_at(address);
  if (!symbol || module.image->dynamic().find(symbol->name) != symbol->address) return {};
  const auto is_it = [&](std::string_view each) { return each == symbol->name; };
  for (const Slot& slot : module.image->dynamic().slots(is_it)) {
    if (slot.type == architecture.data_slot_relocation)
      return {slot.address, address - symbol->address};
  }
  return {};
}

// Only a frame that was interrupted has any: no call preserves them.
std::vector<std::uint64_t> float_registers_of(const Activation& call) {
  if (!call.frame().interrupted) return {};
  if (call.depth == 0) return call.stack->thread.float_registers;
  const UnwoundFrame& inner = call.stack->frames[call.depth - 1];
  Memory& memory = call.process().memory();
  const auto saved = inner.is_signal_return ? read_signal_frame(memory, inner.sp()) : std::nullopt;
  return saved ? saved_float_registers(memory, *saved) : std::vector<std::uint64_t>();
}

}  // namespace

Dwarf* debug_information(const LoadedModule& module) {
  SourceLines* lines = module.image != nullptr ? module.image->source_lines(false) : nullptr;
  return lines != nullptr ? lines->dwarf() : nullptr;
}

bool is_fortran_unit(Dwarf_Die& die) {
  constexpr std::array kFortran = {DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95,
                                   DW_LANG_Fortran03, DW_LANG_Fortran08};
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) != nullptr &&
         contains(kFortran, dwarf_srclang(&unit));
}

std::optional<Activation> Activation::at(ThreadStack& stack, std::size_t depth) {
  if (depth >= stack.frames.size()) return std::nullopt;
  Activation call{&stack, depth, stack.code.process().module_at(stack.frames[depth].site())};
  Dwarf* dwarf = call.module != nullptr ? debug_information(*call.module) : nullptr;
  if (dwarf == nullptr) return std::nullopt;
  auto& known = call.module->image->facts<std::map<std::uint64_t, FunctionAtSite>>();
  const auto [entry, is_new] = known.try_emplace(call.site());
  if (auto unit = is_new ? unit_at(dwarf, call.site()) : std::nullopt) {
    const std::vector<Dwarf_Die> functions = functions_at(*unit, call.site());
    if (!functions.empty()) entry->second.die = functions.front();
  }
  call.function = entry->second.die;
  if (!call.function) return std::nullopt;
  call.is_fortran = is_fortran_unit(*call.function);
  return call;
}

std::uint64_t Activation::read_register(std::uint64_t number) const {
  const Architecture& architecture = process().architecture();
  if (number <= architecture.program_counter) {
    if (const auto value = frame().registers.at(number)) return *value;
    if (architecture.is_callee_saved(number) || frame().interrupted) {
      stack->lacked_register = true;
      throw Error("it is in a register that could not be read");
    }
  } else {
    const std::vector<std::uint64_t> floats = float_registers_of(*this);
    const std::uint64_t index = number - architecture.first_float_register;
    if (index < floats.size()) return floats[index];
    if (frame().interrupted) throw Error("it is in a register that could not be read");
  }
  throw Error("it is optimized out: its register was not saved across the call");
}

Address Activation::static_address(std::uint64_t file_address) const {
  auto& known = module->image->facts<std::map<std::uint64_t, SlotOfVariable>>();
  const auto [entry, is_new] = known.try_emplace(file_address);
  if (is_new) entry->second = find_variable_slot(*module, process().architecture(), file_address);
  const auto& [slot, offset] = entry->second;
  const auto bound = slot ? process().memory().pointer(module->place(*slot)) : std::nullopt;
  return bound && !bound->is_null() ? *bound + offset : module->place(file_address);
}

}  // namespace mpiwhy
