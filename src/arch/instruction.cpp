#include "arch/instruction.h"

#include "base/containers.h"

namespace mpiwhy {

bool Step::writes(std::optional<Register> name) const {
  return any_of(operands, [&](const Operand& each) {
    return each.is_register() && each.written && each.base == name;
  });
}

std::optional<Address> effective_address(const Instruction& instruction, const Operand& operand,
                                         const Registers& registers,
                                         std::optional<Address> thread_pointer) {
  const auto part = [&](std::optional<Register> name) {
    return name ? registers.at(*name) : std::optional<std::uint64_t>(0);
  };
  const auto base = part(operand.base);
  const auto index = part(operand.index);
  const auto segment = operand.thread_local_base ? thread_pointer : Address();
  if (!operand.is_memory() || !base || !index || !segment) return std::nullopt;
  // The slot that a push writes lies below the stack pointer that it starts with.
  const bool pushes = operand.written && (instruction.operation == Opcode::kPush ||
                                          instruction.operation == Opcode::kCall);
  return *segment + *base +
         extended(*index, operand.index_size, operand.index_is_signed) * operand.scale +
         operand.number - (pushes ? kWordSize : 0);
}

}  // namespace mpiwhy
