// The system call that a thread is in.
#pragma once

#include <optional>

#include "process/unwinder.h"
#include "snapshot/wait.h"

namespace mpiwhy {

// Its number; for a wait that an earlier stop has restarted, the first one's where that shows.
std::optional<int> system_call_of(Code& code, const ThreadState& thread);

// With its name, and the file that it is on.
Wait describe_system_call(Process& process, const ThreadState& thread, int number);

}  // namespace mpiwhy
