// Finds the children that live threads wait for, in wait4() or on a pipe, and whether those wait
// for them in turn.
#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

void find_awaited_children(const std::vector<Snapshot*>& processes);

}  // namespace mpiwhy
