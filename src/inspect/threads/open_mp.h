// Tells from their stacks which OpenMP threads are idle, and whom a team's barrier waits for.
#pragma once

#include <vector>

#include "process/unwinder.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// Sets the role and the wait of OpenMP threads. `stacks` has one entry for each thread.
void find_open_mp_waits(Code& code, const std::vector<UnwoundStack>& stacks, Snapshot& snapshot);

}  // namespace mpiwhy
