// Open MPI sends a broadcast down a tree, whose record outlasts the call's own arguments.
#pragma once

#include "inspect/mpi/call_site.h"

namespace mpiwhy {

struct BroadcastTree {
  int root = 0;  // negative if the tree does not name it
  std::optional<std::uint64_t> communicator;
};

// The tree that this call is using, if it is an MPI_Bcast.
std::optional<BroadcastTree> find_broadcast_tree(Code& code, const CallSite& site);

}  // namespace mpiwhy
