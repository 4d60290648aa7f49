// Hashes what changes when a thread makes progress in its MPI call, or leaves it and comes back.
#pragma once

#include "inspect/mpi/call_requests.h"
#include "snapshot/thread.h"

namespace mpiwhy {

// `own` are the call's requests. The globals and the heap take long, and are hashed only if asked.
CallFingerprints take_call_fingerprints(Process& process, const CallSite& site, const Requests& own,
                                        const Thread& thread, bool with_variables);

// Whether the call cannot return before a receive completes that has a number of its own.
bool awaits_numbered_receive(const Operation& call, const Requests& own);

}  // namespace mpiwhy
