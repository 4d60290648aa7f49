// Reads the latest MPI calls that the library of `mpiwhy run` has noted in a rank.
#pragma once

#include <vector>

#include "known/mpi_prototypes.h"
#include "process/process.h"

namespace mpiwhy {

struct NotedMpiCall {
  const MpiPrototype* prototype = nullptr;
  std::vector<std::uint64_t> arguments;
  Address stack_pointer;   // one word below that of the C function's caller
  Address return_address;  // into the program, even past a Fortran binding
  std::uint64_t number = 0;
};

// The oldest first. Of calls that are alike, only the latest is listed.
std::vector<NotedMpiCall> read_noted_calls(Process& process);

// The calls that lock a window, less those that unlock one. A call that still waits counts too.
std::int64_t count_window_locks(Process& process);

}  // namespace mpiwhy
