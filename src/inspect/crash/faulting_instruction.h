// Describes the instruction that raised SIGILL, SIGTRAP or SIGFPE.
#pragma once

#include "process/unwinder.h"
#include "snapshot/crash.h"

namespace mpiwhy {

// Sets the crash's `instruction`, and for an integer division its `arithmetic_code`.
void add_faulting_instruction(Code& code, const ThreadState& thread, const UnwoundFrame& frame,
                              Crash& crash);

}  // namespace mpiwhy
