// Evaluates the DWARF expressions that call frame information uses.
#pragma once

#include <optional>

#include "image/call_frames.h"
#include "target/memory.h"

namespace mpiwhy {

enum class ExpressionKind {
  kValue,     // the result is the answer
  kLocation,  // the result says where the answer is
};

// Nothing if it needs a register or memory that is unknown, or an operation that is not supported.
std::optional<std::uint64_t> evaluate(const DwarfExpression& expression, ExpressionKind kind,
                                      const Registers& registers, std::uint64_t frame_address,
                                      Memory& memory);

}  // namespace mpiwhy
