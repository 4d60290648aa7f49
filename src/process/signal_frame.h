// The context that Linux saves on the stack before it runs a signal handler.
#pragma once

#include <optional>

#include "process/process.h"

namespace mpiwhy {

struct SignalFrame {
  Trap trap;        // the thread's latest fault, which need not be what this signal is for
  SignalInfo info;  // leftover stack, unless the handler has SA_SIGINFO
};

std::optional<SignalFrame> read_signal_frame(Memory& memory, Address context);

// As in ThreadState.
std::vector<std::uint64_t> saved_float_registers(Memory& memory, const SignalFrame& frame);

// After a handler has returned, its frame is dead but mostly still there: below the stack pointer
// or on the alternate stack. It is known by holding the very registers that the thread has now.
std::optional<SignalFrame> find_dead_signal_frame(Process& process, const Registers& registers,
                                                  int signal);

}  // namespace mpiwhy
