// Reads the MPI call that one thread is in: its arguments, and the transfers that it waits for.
#pragma once

#include "inspect/mpi/call_requests.h"
#include "inspect/mpi/inspect_mpi.h"
#include "inspect/mpi/rank_state.h"

namespace mpiwhy {

// Fills in the thread's `mpi` and its fingerprint. Returns the call's own requests.
Requests read_mpi_call(Code& code, RankState& mpi, const MpiOptions& options,
                       const Snapshot& snapshot, const CallSite& site, Thread& thread);

}  // namespace mpiwhy
