// Whether a rank's MPI and UCX can take device pointers, and how to make them.
#pragma once

#include <vector>

#include "inspect/environment.h"
#include "process/process.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// MPI comes first. A layer that is not loaded is left out.
std::vector<TransportLayer> find_transport_layers(Process& process, const Snapshot& snapshot,
                                                  const Environment& environment);

// Whether the thread is in an MPI that makes a context current by itself, where it needs one. Needs
// the layers, the contexts and the device buffers.
bool gets_context_from_mpi(const Process& process, const Snapshot& snapshot, int tid);

}  // namespace mpiwhy
