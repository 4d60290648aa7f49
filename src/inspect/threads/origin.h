// Where a thread came from: its start routine, and the library that it works for.
#pragma once

#include "inspect/threads/stacks.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// Fills in the thread's start, library and role.
void find_origin(Code& code, const Symbolizer& symbolizer, const Snapshot& process,
                 const UnwoundStack& stack, Thread& thread);

}  // namespace mpiwhy
