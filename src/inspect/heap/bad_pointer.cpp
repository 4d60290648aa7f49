#include "inspect/heap/bad_pointer.h"

#include <map>

#include "base/containers.h"
#include "known/names.h"
#include "process/flow.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxLoadsTraced = 3;
constexpr std::size_t kNearbyFrames = 6;
constexpr std::uint64_t kMaxNearbyBytes = 1024;  // of each frame

using SymbolValues = std::map<std::uint32_t, std::uint64_t>;

// A flow forgets a cell that may have been written since, so the others still hold their values.
SymbolValues values_of_symbols(Memory& memory, const FlowState& state, const Registers& registers) {
  SymbolValues values = {{FlowValue::kConstant, 0}};
  for (Register each = 0; each < memory.architecture().general_count(); ++each) {
    const MaybeValue value = state.get(each);
    if (value && !value->narrow && registers.at(each))
      values.try_emplace(value->symbol, *registers.at(each) - value->offset);
  }
  for (const FlowCell& cell : state.cells()) {
    const auto base = values.find(cell.address.symbol);
    const auto word = base != values.end() && cell.size == kWordSize && !cell.value.narrow
                          ? memory.word(Address(base->second + cell.address.offset))
                          : std::nullopt;
    if (word) values.try_emplace(cell.value.symbol, *word - cell.value.offset);
  }
  return values;
}

std::vector<LoadedWord> loads_behind(Memory& memory, const FlowState& state, MaybeValue pointer,
                                     const Registers& registers) {
  const SymbolValues values = values_of_symbols(memory, state, registers);
  std::vector<LoadedWord> loads;
  while (pointer && pointer->symbol != FlowValue::kConstant && loads.size() < kMaxLoadsTraced) {
    const FlowCell* cell = find_first(
        state.cells(), [&](const FlowCell& each) { return each.value.symbol == pointer->symbol; });
    if (cell == nullptr || !values.contains(cell->address.symbol)) break;
    const Address object(values.at(cell->address.symbol));
    loads.push_back({object + cell->address.offset, object});
    pointer = cell->address;
  }
  return loads;
}

void trace_instruction(Code& code, const Instruction& instruction, const Registers& registers,
                       const Crash& crash, BadPointer& found) {
  const bool is_jump = crash.access == Access::kExecute;
  const Operand* operand = find_first(instruction.operands, [&](const Operand& each) {
    const auto start = effective_address(instruction, each, registers, std::nullopt);
    return is_jump || (start && *crash.address - *start < std::max<std::uint64_t>(each.size, 1));
  });
  if (operand == nullptr || !operand->base || !registers.at(*operand->base)) return;
  if (operand->index) found.indexed = Address(*registers.at(*operand->base));
  for (FlowState state : flow_on_approaches(code, instruction)) {
    const MaybeValue pointer = is_jump ? state.read(*operand) : state.get(*operand->base);
    append(found.loads, loads_behind(code.process().memory(), state, pointer, registers));
  }
}

// The length stays in its argument's register, or goes to the counter of a repeated instruction.
bool has_negative_length(Code& code, std::span<const UnwoundFrame> frames) {
  constexpr std::int64_t kMostNegative = -(std::int64_t{1} << 36U);
  const Instruction* call = frames.size() > 1 ? code.call_before(frames[1].pc()) : nullptr;
  const Instruction* faulting = code.at(frames[0].pc());
  const LoadedModule* module = code.process().module_at(frames[0].pc());
  if (call == nullptr || faulting == nullptr || !is_library_of(Component::kLibc, module->path) ||
      !lists_word("memset memcpy memmove mempcpy __memset_chk __memcpy_chk __memmove_chk",
                  code.callee_name(*call)))
    return false;
  const auto is_negative = [&](Register each) {
    const auto value = static_cast<std::int64_t>(frames[0].registers.at(each).value_or(0));
    return value < 0 && value > kMostNegative;
  };
  // glibc 2.17's memset has turned it into the end of its loop, which then lies below the start.
  constexpr std::uint64_t kLoopStep = 64;
  Memory& memory = code.process().memory();
  const Address start(frames[0].registers.at(code.architecture().arguments[0]).value_or(0));
  const Address end(frames[0].registers.at(code.architecture().arguments[2]).value_or(0));
  const bool ends_below_start = code.callee_name(*call).find("memset") != std::string_view::npos &&
                                end < start && end.value() > UINT32_MAX &&
                                end.is_aligned(kLoopStep) && memory.mapping_at(end) != nullptr &&
                                memory.mapping_at(end) == memory.mapping_at(start);
  return ends_below_start || is_negative(code.architecture().arguments[2]) ||
         any_of(faulting->operands, [&](const Operand& each) {
           return each.is_register() && each.read && each.written && is_negative(*each.base);
         });
}

}  // namespace

BadPointer trace_bad_pointer(Code& code, std::span<const UnwoundFrame> frames, const Crash& crash) {
  BadPointer found;
  const bool has_jumped = crash.access == Access::kExecute && crash.address == frames[0].pc();
  if (crash.address && !crash.raised_by_itself && frames.size() > (has_jumped ? 1 : 0)) {
    const UnwoundFrame& frame = frames[has_jumped ? 1 : 0];
    if (const Instruction* instruction =
            has_jumped ? code.call_before(frame.pc()) : code.at(frame.pc()))
      trace_instruction(code, *instruction, frame.registers, crash, found);
    found.has_negative_length = has_negative_length(code, frames);
  }
  for (const UnwoundFrame& frame : frames.first(std::min(frames.size(), kNearbyFrames))) {
    for (const auto& value : frame.registers) {
      if (value) add_once(found.nearby, Address(*value));
    }
    const Address end = frame.frame_address.value_or(frame.sp());
    // A function that calls no other keeps its variables below its stack pointer.
    const Address start = frame.sp() - (frame.interrupted ? code.architecture().red_zone : 0);
    code.process().memory().scan({std::max(start, end - kMaxNearbyBytes), end},
                                 [&](Address, std::uint64_t value) {
                                   add_once(found.nearby, Address(value));
                                   return true;
                                 });
  }
  return found;
}

}  // namespace mpiwhy
