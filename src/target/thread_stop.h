// Stops threads for just as long as it takes to copy them.
//
// Only PTRACE_SEIZE and PTRACE_INTERRUPT are used. They send no signal, so if we are killed the
// kernel lets every thread go on as it was, and a stopped process stays stopped.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "target/procfs.h"

namespace mpiwhy {

// Whether a stop might make this thread's system call fail with EINTR, or return early.
bool would_be_disturbed(int tid, const procfs::Sleep& sleep);

// Calls `copy` for each thread as soon as it has stopped, and then lets it go. Returns the threads
// that could not be stopped, each with an errno: ETIMEDOUT if it did not stop in time.
std::map<int, int> stop_briefly(const std::vector<int>& tids,
                                const std::function<void(ThreadState)>& copy);

}  // namespace mpiwhy
