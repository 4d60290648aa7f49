// The three formats in which CPython has mapped bytecode to lines.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace mpiwhy {

// `offset` counts bytes of bytecode. Nothing for an instruction that belongs to no line.
std::optional<int> python_line(int minor, Bytes table, int first_line, std::int64_t offset);

}  // namespace mpiwhy
