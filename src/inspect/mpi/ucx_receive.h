// The envelope of Open MPI's blocking receive over UCX, whose request is on the call's own stack.
#pragma once

#include "inspect/mpi/call_site.h"
#include "inspect/mpi/requests.h"

namespace mpiwhy {

// Fills in the peer and the tag, if the call is in that transport. `context` is the communicator's.
void complete_from_ucx(Process& process, const CallSite& site, std::uint32_t context,
                       MpiRequest& known);

}  // namespace mpiwhy
