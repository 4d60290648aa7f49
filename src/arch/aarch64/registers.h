// The names of the AArch64 registers. The LLDB plugin includes this too, and links none of our
// code.
#pragma once

#include <string_view>

#include "arch/registers.h"

namespace mpiwhy::aarch64 {

// x0 to x30 have their own numbers.
enum : Register {
  kX0 = 0,
  kX8 = 8,
  kX9 = 9,
  kX16 = 16,
  kX17 = 17,
  kX19 = 19,
  kX29 = 29,
  kX30,
  kSp,
  kPc
};
static_assert(kPc < kMaxRegisters);

inline constexpr std::array<std::string_view, kPc + 1> kRegisterNames = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc"};

inline constexpr DebuggerNames kDebuggerNames{
    kRegisterNames, "tpidr", "v", 32, {"x0", "x1", "x2", "x3", "x4", "x5"}, "x0", "x30"};

}  // namespace mpiwhy::aarch64
