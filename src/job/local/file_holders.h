// Finds who on this node holds the locks and the pipes that threads wait for.
#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// Also lists the locks that each process holds, since a rank on another node may wait for one.
void find_file_holders(const std::vector<Snapshot*>& processes);

}  // namespace mpiwhy
