// Joins what a log says about a process with what was read from that process.
#pragma once

#include "snapshot/job.h"

namespace mpiwhy {

// Afterwards each process has one snapshot, and one that only a log shows has at least one thread.
void merge_logs(Job& job);

}  // namespace mpiwhy
