// The mpiwhy that a launcher starts on each node. It reads that node's ranks and prints their
// snapshots.
#pragma once

#include "job/remote/wire.h"

namespace mpiwhy {

void serve_as_collector(const NodeRequest& request);

}  // namespace mpiwhy
