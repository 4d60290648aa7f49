#include "process/untabled_frames.h"

#include "base/containers.h"
#include "process/flow.h"

namespace mpiwhy {
namespace {

// Only for a function that is seen to set up a frame pointer, and is past that point.
std::optional<UnwoundFrame> step_by_frame_pointer(Code& code, UnwoundFrame& frame) {
  const Architecture& architecture = code.architecture();
  Process& process = code.process();
  const auto function = code.function_at(frame.site());
  const auto prologue = function
                            ? architecture.frame_prologue(process.constant_bytes(function->start))
                            : std::nullopt;
  const auto frame_pointer = frame.registers[architecture.frame_pointer];
  if (!frame_pointer || !prologue || frame.site() < function->start + prologue->length)
    return std::nullopt;
  const Address record(*frame_pointer);
  const Address return_address =
      process.return_address(process.memory().word(record + kWordSize).value_or(0));
  if (!process.is_code(return_address)) return std::nullopt;
  frame.frame_address = record + prologue->frame_address;
  UnwoundFrame caller{&architecture};
  caller.registers[architecture.frame_pointer] = process.memory().word(record);
  caller.registers[architecture.program_counter] = return_address.value();
  caller.registers[architecture.stack_pointer] = frame.frame_address->value();
  return caller;
}

// Linkers give AArch64's PLT no table: neither its entries, nor the loader's stub at its start.
std::optional<Address> stub_around(Code& code, Address pc) {
  constexpr std::uint64_t kMaxStubLength = 24;
  for (std::uint64_t back = kMaxStubLength; code.architecture().link_register && back-- > 0;) {
    if (code.at(pc - back) != nullptr && code.is_lazy_binder(pc - back)) return pc - back;
  }
  for (std::uint64_t back = 0; code.architecture().link_register && back < kMaxStubLength; ++back) {
    const Instruction* jump = code.stub_at(pc - back);
    if (jump != nullptr && jump->next() > pc) return pc - back;
  }
  return std::nullopt;
}

// Nor has its vDSO one, or symbols for the functions behind its exports.
std::vector<Address> possible_entries(Code& code, const UnwoundFrame& frame) {
  if (const auto function = code.function_at(frame.site())) return {function->start};
  const LoadedModule& module = *code.process().module_at(frame.site());
  std::vector<Address> entries;
  if (!module.contains(code.process().auxiliary(AT_SYSINFO_EHDR).value_or(Address())))
    return entries;
  const DynamicTable& table = module.image->dynamic();
  for (const Symbol& each : SymbolTable{table.symbols(), table.strings()}.functions()) {
    entries.push_back(module.place(each.address));
    for (const Instruction* one : code.listing(module.place(each.address))) {
      if (const auto callee =
              one->operation == Opcode::kCall ? code.destination(*one) : std::nullopt)
        entries.push_back(*callee);
    }
  }
  return entries;
}

std::optional<FlowState> flow_to_frame(Code& code, const UnwoundFrame& frame) {
  const Instruction* site = instruction_of(code, frame);
  if (site == nullptr) return std::nullopt;
  FlowState start(code.architecture(), FlowState::Mode::kAllPaths);
  if (const auto stub = frame.interrupted ? stub_around(code, frame.pc()) : std::nullopt) {
    // It has no branch, and the thread may be in the middle of what counts as one jump.
    for (const Instruction* each = code.at(*stub); each != nullptr && each->next() <= frame.pc();
         each = code.at(each->next()))
      start.execute(*each);
    return start;
  }
  for (const Address entry : possible_entries(code, frame)) {
    if (auto state = flow(code, entry, start, site->address)) return state;
  }
  return std::nullopt;
}

// The code shows how much it has put on the stack, and where it has saved each register.
std::optional<UnwoundFrame> step_by_stack_height(Code& code, UnwoundFrame& frame) {
  const Architecture& architecture = code.architecture();
  Memory& memory = code.process().memory();
  const auto state = flow_to_frame(code, frame);
  const auto sp = state ? state->stack_pointer() : std::nullopt;
  if (!sp || sp->symbol != FlowValue::kStack) return std::nullopt;
  const Address entry = frame.sp() - sp->offset;
  const auto on_entry = [&](Register name) -> std::optional<std::uint64_t> {
    const FlowValue wanted{FlowValue::kOnEntry + name};
    const auto* cell =
        find_first(state->cells(), [&](const FlowCell& each) { return each.value == wanted; });
    if (cell != nullptr) return memory.word(entry + cell->address.offset);
    return state->get(name) == wanted ? frame.registers[name] : std::nullopt;
  };
  const auto saved =
      architecture.link_register ? on_entry(*architecture.link_register) : memory.word(entry);
  const Address return_address = code.process().return_address(saved.value_or(0));
  if (code.call_before(return_address) == nullptr) return std::nullopt;
  frame.frame_address = entry + architecture.pushed_by_call();
  UnwoundFrame caller{&architecture};
  for (Register i = 0; i < architecture.general_count(); ++i) {
    if (architecture.is_callee_saved(i)) caller.registers[i] = on_entry(i);
  }
  caller.registers[architecture.program_counter] = return_address.value();
  caller.registers[architecture.stack_pointer] = frame.frame_address->value();
  return caller;
}

}  // namespace

// In an epilogue the frame pointer may be the caller's already. Where the return address is in a
// register by then, that would skip the caller, so the code is asked first.
std::optional<UnwoundFrame> step_without_table(Code& code, UnwoundFrame& frame) {
  auto first = step_by_frame_pointer;
  auto second = step_by_stack_height;
  if (code.architecture().link_register) std::swap(first, second);
  if (auto caller = first(code, frame)) return caller;
  return second(code, frame);
}

}  // namespace mpiwhy
