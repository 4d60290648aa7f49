// The instructions that came after Armv8.0, which Capstone 4 does not know and Grace has.
#pragma once

#include "arch/aarch64/encoding.h"
#include "arch/architecture.h"

namespace mpiwhy::aarch64 {

// Set for those that are read from their class of encoding, so that every Capstone gives the same.
std::optional<Step> step_of_extension(Encoding code);

// All that any other instruction of this class may overwrite.
Step step_of_unknown(Encoding code);

std::optional<InstructionName> name_instruction(Bytes bytes);

}  // namespace mpiwhy::aarch64
