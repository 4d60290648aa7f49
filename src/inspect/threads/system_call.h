// The system call that a thread sleeps in, and the file or the futex that it is on.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "process/code.h"
#include "snapshot/wait.h"

namespace mpiwhy {

struct SystemCall {
  std::optional<std::string> name;  // the kernel's
  std::array<std::optional<std::uint64_t>, 4> arguments;
};

// A wait that an earlier stop has restarted gets its original name, where that can be told.
// The instruction of the system call that a thread with this pc is in, or null.
const Instruction* system_call_at(Code& code, Address pc);

std::optional<SystemCall> system_call_of(Code& code, const ThreadState& thread);

// With its name, and the file that it is on.
Wait describe_system_call(Process& process, int tid, const SystemCall& call);

struct Futex {
  Address word;
  std::uint32_t operation = 0;
  std::uint32_t expected = 0;
  bool is_private = false;
  bool timed = false;

  bool is_plain_lock() const;
};

std::optional<Futex> futex_wait_in(const SystemCall& call);

}  // namespace mpiwhy
