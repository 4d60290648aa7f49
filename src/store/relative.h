// Takes out of a snapshot what differs between alike ranks by chance: where their files were
// loaded, and the numbers of their threads. Nothing is lost.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

struct RelativeSnapshot {
  // Its modules are in the order of their paths, a pc counts from its module's base, and a tid from
  // the pid.
  Snapshot process;
  // The highest base, then how far each module lies below that; in pages. Empty if the modules were
  // not in the order of their bases, and so have been left as they were.
  std::vector<std::uint64_t> bases;
};

RelativeSnapshot relative(Snapshot process);

// Throws if the indexes or the bases do not fit the modules.
Snapshot absolute(RelativeSnapshot relative);

}  // namespace mpiwhy
