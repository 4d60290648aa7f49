// Fills in, for a process that an earlier release saved, what later ones record.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

// The first release kept no witnesses. But what it compared from sample to sample held two of
// them: the recorder's count of calls, and the sequence numbers of a call's receives.
void infer_witnesses(Snapshot& process);

}  // namespace mpiwhy
