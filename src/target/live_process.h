// A running process. Its running threads are stopped briefly, to copy their registers and stacks.
// Its sleeping threads are read through /proc, and are stopped only on request.
#pragma once

#include <memory>

#include "target/procfs.h"

namespace mpiwhy {

// Memory outside the stacks is read later, while the process runs. Throws, with the cause and a
// remedy, if the process is gone or may not be read.
//
// `held` is the state that one of its threads is known to have had, before it was made to wait.
std::unique_ptr<Target> sample_process(int pid, const ThreadState* held = nullptr,
                                       const procfs::RecentMaps* maps = nullptr);

// A process whose loader has only listed the libraries, and waits to print that list.
std::unique_ptr<Target> sample_unstarted_process(int pid);

// Completes "pid N ...", for a process that another debugger has.
std::string traced_by(int tracer);

// One that the debugger at hand has stopped, with the registers that it gives.
std::unique_ptr<Target> sample_held_process(int pid, const std::vector<ThreadState>& threads);

}  // namespace mpiwhy
