// The operands that the decoder's steps are made of.
#pragma once

#include "arch/instruction.h"

namespace mpiwhy::aarch64 {

inline Operand immediate(std::uint64_t number) {
  return {.kind = Operand::Kind::kImmediate, .size = kWordSize, .number = number};
}

inline Operand general(Register name, std::uint16_t size = kWordSize) {
  return {.kind = Operand::Kind::kRegister, .size = size, .read = true, .base = name};
}

inline Operand memory_at(std::optional<Register> base, std::uint64_t offset,
                         std::uint16_t size = 0) {
  return {.kind = Operand::Kind::kMemory,
          .size = size,
          .read = size != 0,
          .base = base,
          .number = offset};
}

// What is written to the zero register is lost.
inline Operand written(Operand operand) {
  if (operand.is_immediate()) return {};
  operand.read = false;
  operand.written = true;
  return operand;
}

}  // namespace mpiwhy::aarch64
