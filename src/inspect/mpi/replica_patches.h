// Changes to a replica's copy of the code, without which the MPI library could not be asked there.
#pragma once

#include "known/mpi_families.h"
#include "process/replica.h"

namespace mpiwhy {

void disarm_locks(const Process& process, MpiCodeBase code_base, Replica& replica);
void disarm_progress(const Process& process, Replica& replica);
void stop_at_first_poll(const Process& process, Replica& replica);
void allow_ucx_to_be_entered_again(const Process& process, Replica& replica);

}  // namespace mpiwhy
