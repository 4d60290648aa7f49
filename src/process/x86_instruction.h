// x86-64 instructions, reduced to what the dataflow needs. The only user of Zydis.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "target/registers.h"

namespace mpiwhy {

enum class Opcode : std::uint8_t {
  kMove,
  kConditionalMove,
  kExchange,
  kMoveLanes,  // words to, from or between vector registers, as when two pointers are copied at
               // once
  kLoadAddress,
  kAdd,
  kSubtract,
  kShiftLeft,
  kPush,
  kPop,
  kLeave,
  kCall,
  kSystemCall,
  kJump,
  kBranch,
  kReturn,
  kTrap,
  kNothing,
  kDivide,
  kOther
};

struct Operand {
  enum class Kind : std::uint8_t { kRegister, kMemory, kImmediate, kOther };

  Kind kind = Kind::kOther;
  std::uint16_t size = 0;  // in bytes
  bool read = false;
  bool written = false;
  bool thread_local_base = false;  // counted from fs or gs
  std::optional<Register> base;    // of the address; or the register itself, at any width
  std::optional<Register> index;
  std::optional<std::uint8_t> vector;  // the number of an xmm, ymm or zmm register
  std::uint8_t scale = 0;
  std::uint64_t number = 0;  // an immediate or displacement; absolute where it was relative to rip

  bool is_register() const { return kind == Kind::kRegister; }
  bool is_memory() const { return kind == Kind::kMemory; }
  bool is_immediate() const { return kind == Kind::kImmediate; }
  bool is_fixed_memory() const { return is_memory() && !base && !index && !thread_local_base; }
};

// One of the first two words of an operand.
struct Lane {
  std::uint8_t operand = 0;
  std::uint8_t half = 0;
};

struct Instruction {
  Address address;
  std::uint8_t length = 0;
  Opcode operation = Opcode::kOther;
  std::vector<Operand> operands;  // the destination first, the implicit ones last
  std::array<std::optional<Lane>, 2>
      lanes;  // for kMoveLanes: where the destination's words are from

  Address next() const { return address + length; }
  bool transfers_control() const {
    return operation == Opcode::kCall || operation == Opcode::kJump || operation == Opcode::kBranch;
  }
};

std::optional<Instruction> decode_instruction(Address address, Bytes bytes);

// The address that a memory operand names, if the registers that it needs are known.
std::optional<Address> effective_address(const Instruction& instruction, const Operand& operand,
                                         const Registers& registers,
                                         std::optional<Address> thread_pointer);

}  // namespace mpiwhy
