// The context that Linux saves on the stack before it runs a signal handler.
#pragma once

#include <optional>

#include "process/process.h"

namespace mpiwhy {

struct SignalFrame {
  static constexpr std::uint64_t kDivideError = 0;
  static constexpr std::uint64_t kInvalidOpcode = 6;
  static constexpr std::uint64_t kStackFault = 12;
  static constexpr std::uint64_t kProtectionFault = 13;
  static constexpr std::uint64_t kPageFault = 14;

  // These three describe the thread's latest fault, which need not be what this signal is for.
  std::uint64_t trap = 0;
  std::uint64_t error = 0;
  Address page_fault_address;  // cr2

  // Only a handler with SA_SIGINFO gets this filled in. Otherwise it is leftover stack.
  SignalInfo info;

  bool was_write() const { return (error & 2U) != 0; }
  bool was_instruction_fetch() const { return (error & 16U) != 0; }
};

std::optional<SignalFrame> read_signal_frame(Memory& memory, Address context);

// After a handler has returned, its frame is dead but mostly still there: below the stack pointer
// or on the alternate stack. It is known by holding the very registers that the thread has now.
std::optional<SignalFrame> find_dead_signal_frame(Process& process, const Registers& registers,
                                                  int signal);

}  // namespace mpiwhy
