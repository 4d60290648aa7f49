// The x86-64 general registers, numbered as DWARF numbers them. Any of them may be unknown.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/address.h"

namespace mpiwhy {

// clang-format off
enum Register : std::uint8_t {
  kRax, kRdx, kRcx, kRbx, kRsi, kRdi, kRbp, kRsp,
  kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15,
  kRip, kRegisterCount
};
// clang-format on

// A function may keep data this far below its stack pointer.
inline constexpr std::uint64_t kRedZone = 128;

inline constexpr std::array<std::string_view, kRegisterCount> kRegisterNames = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip"};

using Registers = std::array<std::optional<std::uint64_t>, kRegisterCount>;

constexpr bool is_callee_saved(std::size_t number) {
  return number == kRbx || number == kRbp || (number >= kR12 && number <= kR15);
}

inline Registers registers_from(const user_regs_struct& user) {
  return {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi, user.rbp, user.rsp, user.r8,
          user.r9,  user.r10, user.r11, user.r12, user.r13, user.r14, user.r15, user.rip};
}

}  // namespace mpiwhy
