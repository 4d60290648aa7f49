#include "arch/host_ptrace.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#include <cstddef>

namespace mpiwhy {

std::optional<RegisterSet> read_stopped_thread(int tid) {
  user_regs_struct user{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &user) != 0) return std::nullopt;
  return host_architecture().parse_register_set(bytes_of(user));
}

// With the kernel's own code in place of EINTR, the call is made again, unless a signal handler
// does run first.
void repeat_interrupted_call(int tid, RegisterSet& set) {
  constexpr long kRestartUnlessHandled = -514;  // ERESTARTNOHAND
  if (set.system_call)
    ptrace(PTRACE_POKEUSER, tid, offsetof(user_regs_struct, rax), kRestartUnlessHandled);
}

}  // namespace mpiwhy
