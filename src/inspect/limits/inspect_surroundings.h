// Reads a process's limits and scratch folders into its snapshot.
#pragma once

#include <map>
#include <mutex>

#include "inspect/environment.h"
#include "process/code.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// What the ranks on a node share, read once for all of them.
class SharedSurroundings {
 public:
  // The limits of its cgroup and of the node, TMPDIR, and /dev/shm.
  Surroundings of(int pid, const Environment& environment);

 private:
  std::mutex mutex_;
  std::map<std::string, Surroundings> known_;
};

// Needs the snapshot's modules and its crash.
void inspect_surroundings(Code& code, const Environment& environment, SharedSurroundings& shared,
                          Snapshot& snapshot);

}  // namespace mpiwhy
