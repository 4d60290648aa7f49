// Where a thread came from: its start routine, and the library that it works for.
#pragma once

#include <string_view>

#include "inspect/threads/stacks.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// An MPI library, or one of the components and transports that it is made of.
bool is_part_of_mpi(std::string_view path);

// Fills in the thread's start, library and role.
void find_origin(Code& code, const Symbolizer& symbolizer, const Snapshot& process,
                 const UnwoundStack& stack, Thread& thread);

}  // namespace mpiwhy
