// Reduces A64 instructions to the dataflow's steps.
#pragma once

#include "arch/instruction.h"
#include "base/bytes.h"

namespace mpiwhy::aarch64 {

// A PLT entry, or a linker's veneer, counts as one jump.
std::optional<Instruction> decode(Address address, Bytes bytes);

}  // namespace mpiwhy::aarch64
