#include "inspect/python/exit_status.h"

#include <set>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxInstructions = 4096;
constexpr int kMaxInstructionsBeforeJump = 4;

// Py_RunMain keeps the status over its call of Py_FinalizeEx, and replaces it only by constants and
// by results of calls, on paths that were not taken. So only copies are followed, to see what it
// returns.
void follow_copy(Memory& memory, const Instruction& instruction, Registers& registers) {
  const Architecture& architecture = memory.architecture();
  const std::vector<Operand>& operands = instruction.operands;
  if (instruction.operation == Opcode::kMove && operands[0].is_register() && operands[0].base) {
    const Operand& from = operands[1];
    std::optional<std::uint64_t> value;
    if (from.is_register() && from.base) value = registers.at(*from.base);
    if (from.is_memory() && architecture.locates_frame(from.base)) {
      const auto slot = effective_address(instruction, from, registers, std::nullopt);
      if (slot) value = memory.read<std::uint32_t>(*slot);
    }
    if (value || !architecture.is_callee_saved(*operands[0].base))
      registers.at(*operands[0].base) = value;
    return;
  }
  for (Register number = 0; number < architecture.general_count(); ++number) {
    if (!architecture.survives_call(number) &&
        (instruction.operation == Opcode::kCall || instruction.writes(number)))
      registers.at(number).reset();
  }
}

std::optional<int> returned_by(Code& code, const UnwoundFrame& frame) {
  std::set<Address> seen;
  std::set<int> results;
  std::vector<std::pair<Address, Registers>> open = {{frame.pc(), frame.registers}};
  while (!open.empty() && seen.size() < kMaxInstructions) {
    auto [address, registers] = open.back();
    open.pop_back();
    const Instruction* instruction = code.at(address);
    if (instruction == nullptr || !seen.insert(address).second) continue;
    if (instruction->operation == Opcode::kReturn && registers[code.architecture().result])
      results.insert(static_cast<int>(*registers[code.architecture().result]));
    follow_copy(code.process().memory(), *instruction, registers);
    const bool jumps = instruction->transfers_control() && instruction->operation != Opcode::kCall;
    if (const auto to = jumps ? code.destination(*instruction) : std::nullopt)
      open.emplace_back(*to, registers);
    if (code.falls_through(*instruction)) open.emplace_back(instruction->next(), registers);
  }
  return results.size() == 1 ? std::optional(*results.begin()) : std::nullopt;
}

}  // namespace

std::optional<int> pending_exit_status(Code& code, const LoadedModule& interpreter,
                                       std::span<const UnwoundFrame> frames) {
  const auto finalize = interpreter.exported("Py_FinalizeEx");
  if (!finalize) return std::nullopt;
  // From 3.13 Py_FinalizeEx only jumps to another function, which Py_RunMain may call directly.
  std::set<Address> entries = {*finalize};
  const Instruction* step = code.at(*finalize);
  for (int count = 0;
       step != nullptr && count < kMaxInstructionsBeforeJump && !step->transfers_control(); ++count)
    step = code.at(step->next());
  if (step != nullptr && step->operation == Opcode::kJump)
    entries.insert(code.destination(*step).value_or(*finalize));
  // Py_RunMain is known by that call: it may be made from its cold part, which has no name.
  for (const UnwoundFrame& frame : frames) {
    const Instruction* call =
        interpreter.contains(frame.site()) ? code.call_before(frame.pc()) : nullptr;
    const auto called = call != nullptr ? code.destination(*call) : std::nullopt;
    if (called && entries.contains(code.past_stubs(*called))) return returned_by(code, frame);
  }
  return std::nullopt;
}

}  // namespace mpiwhy
