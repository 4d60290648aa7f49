// Reads a thread that ptrace has stopped. The host's host_ptrace.cpp, in its folder here, has
// these.
#pragma once

#include "arch/architecture.h"

namespace mpiwhy {

std::optional<RegisterSet> read_stopped_thread(int tid);

// For a thread whose result register holds EINTR. If a system call has just failed with that, the
// thread will make the call again, and `set` shows it inside the call.
void repeat_interrupted_call(int tid, RegisterSet& set);

}  // namespace mpiwhy
