#include "arch/x86_64/decoder.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

#include <array>

#include "arch/x86_64/registers.h"

namespace mpiwhy::x86_64 {
namespace {

std::optional<Register> general_register(ZydisRegister name) {
  constexpr std::array kInEncodingOrder = {kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi,
                                           kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15};
  const ZydisRegister widest = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (widest < ZYDIS_REGISTER_RAX || widest > ZYDIS_REGISTER_R15) return std::nullopt;
  return kInEncodingOrder.at(widest - ZYDIS_REGISTER_RAX);
}

Opcode operation_of(const ZydisDecodedInstruction& decoded) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE: return Opcode::kMove;
    case ZYDIS_MNEMONIC_XCHG: return Opcode::kExchange;
    case ZYDIS_MNEMONIC_SHL: return Opcode::kShiftLeft;
    case ZYDIS_MNEMONIC_LEA: return Opcode::kLoadAddress;
    case ZYDIS_MNEMONIC_ADD: return Opcode::kAdd;
    case ZYDIS_MNEMONIC_SUB: return Opcode::kSubtract;
    case ZYDIS_MNEMONIC_PUSH: return Opcode::kPush;
    case ZYDIS_MNEMONIC_POP: return Opcode::kPop;
    case ZYDIS_MNEMONIC_CALL: return Opcode::kCall;
    case ZYDIS_MNEMONIC_SYSCALL: return Opcode::kSystemCall;
    case ZYDIS_MNEMONIC_JMP: return Opcode::kJump;
    case ZYDIS_MNEMONIC_RET: return Opcode::kReturn;
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3: return Opcode::kTrap;
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_ENDBR64: return Opcode::kNothing;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV: return Opcode::kDivide;
    default:
      if (decoded.meta.category == ZYDIS_CATEGORY_CMOV) return Opcode::kConditionalMove;
      // xend counts as a branch, but has no destination.
      return decoded.meta.category == ZYDIS_CATEGORY_COND_BR && decoded.raw.imm[0].is_relative != 0
                 ? Opcode::kBranch
                 : Opcode::kOther;
  }
}

Operand operand_of(const ZydisDecodedOperand& decoded, Address next) {
  Operand operand;
  operand.size = decoded.size / 8;
  operand.read = (decoded.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
  operand.written = (decoded.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  if (decoded.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    operand.base = general_register(decoded.reg.value);
    if (operand.base) operand.kind = Operand::Kind::kRegister;
    const ZydisRegisterClass kind = ZydisRegisterGetClass(decoded.reg.value);
    if (kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_ZMM)
      operand.vector = ZydisRegisterGetId(decoded.reg.value);
  } else if (decoded.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    operand.kind = Operand::Kind::kImmediate;
    operand.number = decoded.imm.value.u + (decoded.imm.is_relative != 0 ? next.value() : 0);
  } else if (decoded.type == ZYDIS_OPERAND_TYPE_MEMORY &&
             decoded.mem.type != ZYDIS_MEMOP_TYPE_VSIB) {
    const auto& memory = decoded.mem;
    operand.kind = Operand::Kind::kMemory;
    operand.thread_local_base =
        memory.segment == ZYDIS_REGISTER_FS || memory.segment == ZYDIS_REGISTER_GS;
    operand.base = general_register(memory.base);
    operand.index = general_register(memory.index);
    operand.scale = memory.scale;
    operand.number = memory.disp.value + (memory.base == ZYDIS_REGISTER_RIP ? next.value() : 0);
  }
  return operand;
}

// Compilers set a register to 0 with xor, and sometimes to -1 with or. They add 1 with inc.
void simplify_idiom(ZydisMnemonic mnemonic, Instruction& instruction) {
  std::vector<Operand>& operands = instruction.operands;
  if (operands.size() < 2 || !operands[0].is_register() || operands[0].size < 4) return;
  if (mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC) {
    instruction.operation = mnemonic == ZYDIS_MNEMONIC_INC ? Opcode::kAdd : Opcode::kSubtract;
    operands[1] = Operand{Operand::Kind::kImmediate};
    operands[1].number = 1;
    return;
  }
  const bool zeroes = mnemonic == ZYDIS_MNEMONIC_XOR && operands[1].is_register() &&
                      operands[0].base == operands[1].base;
  const bool fills = mnemonic == ZYDIS_MNEMONIC_OR && operands[1].is_immediate() &&
                     operands[1].number == UINT64_MAX;
  if (!zeroes && !fills) return;
  instruction.operation = Opcode::kMove;
  operands.resize(2);
  if (zeroes) operands[1] = Operand{Operand::Kind::kImmediate};
}

void find_lanes(const ZydisDecodedInstruction& decoded, Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX || operands.size() < 2 ||
      operands[0].size > 2 * kWordSize) {
    return;
  }
  // Without AVX's third operand, the destination is also the first source.
  const std::uint8_t first = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ? 1 : 0;
  const decltype(instruction.lanes) joined = {Lane{first},
                                              Lane{static_cast<std::uint8_t>(first + 1)}};
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_VMOVQ: instruction.lanes = {Lane{1}, std::nullopt}; break;
    case ZYDIS_MNEMONIC_MOVDDUP:
    case ZYDIS_MNEMONIC_VMOVDDUP: instruction.lanes = {Lane{1}, Lane{1}}; break;
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_VMOVUPS:
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_VMOVDQU:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_VMOVDQA: instruction.lanes = {Lane{1}, Lane{1, 1}}; break;
    case ZYDIS_MNEMONIC_PUNPCKLQDQ:
    case ZYDIS_MNEMONIC_VPUNPCKLQDQ:
    case ZYDIS_MNEMONIC_MOVLHPS:
    case ZYDIS_MNEMONIC_VMOVLHPS: instruction.lanes = joined; break;
    case ZYDIS_MNEMONIC_MOVHPS:
    case ZYDIS_MNEMONIC_VMOVHPS:
      instruction.lanes = joined;
      if (operands[0].is_memory()) instruction.lanes = {Lane{1, 1}, std::nullopt};
      break;
    case ZYDIS_MNEMONIC_PINSRQ:
    case ZYDIS_MNEMONIC_VPINSRQ:
      if (operands.back().number != 1) return;
      instruction.lanes = joined;
      break;
    default: return;
  }
  instruction.operation = Opcode::kMoveLanes;
}

Operand whole(Register name) {
  return {.kind = Operand::Kind::kRegister, .size = kWordSize, .written = true, .base = name};
}

}  // namespace

std::optional<Instruction> decode(Address address, Bytes bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  if (bytes.empty() || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(),
                                                            &decoded, operands.data()))) {
    return std::nullopt;
  }
  Instruction instruction{{operation_of(decoded)}, address, decoded.length};
  instruction.operands.reserve(decoded.operand_count);
  for (std::size_t i = 0; i < decoded.operand_count; ++i) {
    instruction.operands.push_back(operand_of(operands.at(i), instruction.next()));
  }
  simplify_idiom(decoded.mnemonic, instruction);
  find_lanes(decoded, instruction);
  if (decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL) instruction.operands.push_back(whole(kRax));
  if (decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE)
    instruction.parts = {{Opcode::kMove, {whole(kRsp), whole(kRbp)}},
                         {Opcode::kPop, {whole(kRbp)}}};
  return instruction;
}

}  // namespace mpiwhy::x86_64
