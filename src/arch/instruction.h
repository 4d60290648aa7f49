// The instructions of any architecture, reduced to the steps that the dataflow follows.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arch/registers.h"
#include "base/address.h"

namespace mpiwhy {

enum class Opcode : std::uint8_t {
  kMove,
  kConditionalMove,
  kExchange,
  kMoveLanes,  // words to, from or between vector registers
  kLoadAddress,
  kAdd,  // this and the next two change their first operand in place
  kSubtract,
  kShiftLeft,
  kPush,
  kPop,
  kCall,
  kSystemCall,  // its operands name the registers that the kernel overwrites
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
  bool thread_local_base = false;  // counted from the thread pointer
  std::optional<Register> base;    // of the address; or the register itself, at any width
  std::optional<Register> index;
  std::optional<std::uint8_t> vector;  // the number of a vector register
  std::uint8_t scale = 0;
  std::uint64_t number = 0;  // an immediate or displacement; absolute where it was pc-relative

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

struct Step {
  Opcode operation = Opcode::kOther;
  std::vector<Operand> operands;  // the destination first, the implicit ones last
  // For kMoveLanes: where the destination's words come from.
  std::array<std::optional<Lane>, 2> lanes;
};

struct Instruction : Step {
  Address address;
  std::uint8_t length = 0;
  std::vector<Step> parts;  // set if the instruction does more than one Opcode can say

  std::span<const Step> steps() const {
    return parts.empty() ? std::span<const Step>(static_cast<const Step*>(this), 1) : parts;
  }
  Address next() const { return address + length; }
  bool transfers_control() const {
    return operation == Opcode::kCall || operation == Opcode::kJump || operation == Opcode::kBranch;
  }
};

// The address that a memory operand names, if the registers that it needs are known.
std::optional<Address> effective_address(const Instruction& instruction, const Operand& operand,
                                         const Registers& registers,
                                         std::optional<Address> thread_pointer);

}  // namespace mpiwhy
