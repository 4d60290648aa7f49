// What each thread is blocked on: one of glibc's locks, with its owner, or a system call.
#pragma once

#include <optional>
#include <vector>

#include "process/unwinder.h"
#include "snapshot/wait.h"

namespace mpiwhy {

// `stacks` and the result have one entry for each of the process's threads.
std::vector<std::optional<Wait>> find_waits(Code& code, const std::vector<UnwoundStack>& stacks);

}  // namespace mpiwhy
