// Finds the original fault of a process. The signal that ended it is often only a handler's echo.
#pragma once

#include <optional>
#include <vector>

#include "process/unwinder.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

struct Fault {
  std::size_t thread = 0;  // into the process's threads
  std::size_t depth = 0;   // the faulting frame; the frames before it are a handler's
  Crash crash;             // complete but for its frame and its allocator call
};

struct Ending {
  std::optional<Fault> fault;
  std::optional<SentSignal> sent;
};

// `stacks` has one entry for each of the process's threads.
Ending find_ending(Code& code, const std::vector<UnwoundStack>& stacks);

}  // namespace mpiwhy
