// A lock on a shared file system may be held on another node than the one that waits for it.
#pragma once

#include "snapshot/job.h"

namespace mpiwhy {

// Gives each wait for a lock that has no holder on its own node the ranks that hold it elsewhere.
void join_remote_locks(Job& job);

}  // namespace mpiwhy
