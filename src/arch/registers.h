// The general registers of any architecture, numbered as DWARF numbers them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace mpiwhy {

using Register = std::uint8_t;

// Of the architecture that has the most, with its program counter.
inline constexpr std::size_t kMaxRegisters = 33;

// Any of them may be unknown.
using Registers = std::array<std::optional<std::uint64_t>, kMaxRegisters>;

// What the LLDB plugin calls a live process's registers.
struct DebuggerNames {
  std::span<const std::string_view> general;
  std::string_view thread_pointer;
  std::string_view vector_prefix;
  std::size_t vector_count;
  std::array<const char*, 6> arguments;
  const char* result;
  const char* link;  // null if a call pushes its return address
};

}  // namespace mpiwhy
