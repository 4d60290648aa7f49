// The mpiwhy that a launcher starts on each node: it reads that node's ranks, prints them, and
// ends.
#pragma once

#include "job/remote/wire.h"

namespace mpiwhy {

void serve_as_collector(const NodeRequest& request);

}  // namespace mpiwhy
