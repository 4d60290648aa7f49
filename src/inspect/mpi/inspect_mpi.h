// Reads what a rank is doing in MPI.
#pragma once

#include <optional>
#include <vector>

#include "inspect/loader/link_map.h"
#include "inspect/mpi/call_site.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

struct MpiOptions {
  bool use_replica = true;
  bool fingerprints_only = false;
};

// Fills in the snapshot's `mpi`, and the call and fingerprint of each thread that is in one.
// `sites` has one entry for each thread.
void inspect_mpi(Code& code, const LinkMap& link_map,
                 const std::vector<std::optional<CallSite>>& sites, const MpiOptions& options,
                 Snapshot& snapshot);

}  // namespace mpiwhy
