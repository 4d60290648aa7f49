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
  kAdd,  // this and the next three change their first operand in place
  kSubtract,
  kShiftLeft,
  kSetBits,  // those of the third operand, to the second's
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
  std::uint8_t index_size = kWordSize;  // how many of the index's low bytes count
  bool index_is_signed = false;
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

  bool writes(std::optional<Register> name) const;
};

struct Instruction : Step {
  Address address;
  std::uint8_t length = 0;
  // Set if the instruction does more than one Opcode can say. Its own operands are then all that it
  // touches, in terms of the registers that it starts with.
  std::vector<Step> parts;

  std::span<const Step> steps() const {
    return parts.empty() ? std::span<const Step>(static_cast<const Step*>(this), 1) : parts;
  }
  Address next() const { return address + length; }
  bool transfers_control() const {
    return operation == Opcode::kCall || operation == Opcode::kJump || operation == Opcode::kBranch;
  }
};

// The low bytes of a word, as a whole one.
inline std::uint64_t extended(std::uint64_t word, std::uint64_t size, bool is_signed) {
  const std::uint64_t unused_bits = 8 * (kWordSize - size);
  word <<= unused_bits;
  return is_signed ? static_cast<std::int64_t>(word) >> unused_bits : word >> unused_bits;
}

// The address that a memory operand names, if the registers that it needs are known.
std::optional<Address> effective_address(const Instruction& instruction, const Operand& operand,
                                         const Registers& registers,
                                         std::optional<Address> thread_pointer);

}  // namespace mpiwhy
