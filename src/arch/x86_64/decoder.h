// Decodes x86-64 instructions. The only user of Zydis.
#pragma once

#include "arch/instruction.h"
#include "base/bytes.h"

namespace mpiwhy::x86_64 {

std::optional<Instruction> decode(Address address, Bytes bytes);

}  // namespace mpiwhy::x86_64
