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

}  // namespace mpiwhy
