// What Open MPI's own variables say of its state. With that, most ranks need no replica.
#pragma once

#include "process/process.h"

namespace mpiwhy {

struct OpenMpiState {
  int thread_level = 0;
  int world_size = 0;
  bool has_nothing_unexpected = false;  // if not, it may have
};

// Nothing unless the library is between MPI_Init and MPI_Finalize, and its layouts are as expected.
std::optional<OpenMpiState> read_open_mpi_state(Process& process, const LoadedModule& library,
                                                Address world);

}  // namespace mpiwhy
