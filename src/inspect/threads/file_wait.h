// Whether a system call waits for a lock on a file or for a pipe. The holders are found later, for
// all ranks of a node at once.
#pragma once

#include <optional>
#include <string>

#include "inspect/threads/system_call.h"

namespace mpiwhy {

std::optional<FileWait> find_file_wait(Process& process, int tid, const SystemCall& call,
                                       const std::string& file);

}  // namespace mpiwhy
