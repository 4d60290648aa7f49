// Fills in, for a process that an earlier release saved, what later ones record.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

void migrate(Snapshot& process);

}  // namespace mpiwhy
