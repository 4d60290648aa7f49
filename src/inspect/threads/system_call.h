// The system call that a thread is in.
#pragma once

#include <optional>
#include <string>

#include "process/unwinder.h"
#include "snapshot/wait.h"

namespace mpiwhy {

struct SystemCall {
  std::optional<std::string> name;  // the kernel's
  std::array<std::optional<std::uint64_t>, 4> arguments;
};

// A wait that an earlier stop has restarted gets its original name, where the code shows that.
std::optional<SystemCall> system_call_of(Code& code, const ThreadState& thread);

// With its name, and the file that it is on.
Wait describe_system_call(Process& process, int tid, const SystemCall& call);

}  // namespace mpiwhy
