// Capstone's reading of one A64 instruction. The library is loaded for the first one, since its
// tables would add a millisecond to every start.
#pragma once

#include <capstone/capstone.h>

#include <span>
#include <string_view>

#include "arch/aarch64/encoding.h"

namespace mpiwhy::aarch64 {

// It is valid until the thread's next one.
struct Disassembly {
  std::string_view mnemonic;
  std::span<const cs_arm64_op> operands;
  bool writes_back;  // to the register that holds its address
};

// Nothing if this release of Capstone does not know the instruction. Throws if there is no
// Capstone.
std::optional<Disassembly> disassemble(Address address, Encoding code);

}  // namespace mpiwhy::aarch64
