// The names of the x86-64 registers. The LLDB plugin includes this too, and links none of our code.
#pragma once

#include <string_view>

#include "arch/registers.h"

namespace mpiwhy::x86_64 {

// clang-format off
enum : Register {
  kRax, kRdx, kRcx, kRbx, kRsi, kRdi, kRbp, kRsp,
  kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15,
  kRip
};
// clang-format on
static_assert(kRip < kMaxRegisters);

inline constexpr std::array<std::string_view, kRip + 1> kRegisterNames = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip"};

inline constexpr DebuggerNames kDebuggerNames{
    kRegisterNames, "fs_base", "xmm", 16, {"rdi", "rsi", "rdx", "rcx", "r8", "r9"}, "rax", nullptr};

}  // namespace mpiwhy::x86_64
