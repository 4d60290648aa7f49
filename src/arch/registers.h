// The general registers of any architecture, numbered as DWARF numbers them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace mpiwhy {

using Register = std::uint8_t;

// Of the architecture that has the most, with its program counter.
inline constexpr std::size_t kMaxRegisters = 17;

// Any of them may be unknown.
using Registers = std::array<std::optional<std::uint64_t>, kMaxRegisters>;

}  // namespace mpiwhy
