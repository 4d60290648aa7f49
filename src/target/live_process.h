// A running process: stopped briefly to copy its registers and stacks, then let go.
#pragma once

#include <memory>

#include "target/target.h"

namespace mpiwhy {

// Memory outside the stacks is read later, while the process runs again. Throws, with the cause
// and a remedy, if the process is gone or may not be read.
std::unique_ptr<Target> sample_process(int pid);

}  // namespace mpiwhy
