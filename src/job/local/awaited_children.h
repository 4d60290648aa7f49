// Finds the processes that live threads wait for in wait4(), and whether those wait for them.
#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

void find_awaited_children(const std::vector<Snapshot*>& processes);

}  // namespace mpiwhy
