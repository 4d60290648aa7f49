// The stored form of what differs between alike ranks by chance: where their files were loaded, and
// the numbers of their threads. Nothing is lost.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

struct RelativeSnapshot {
  // A tid counts from the pid. A pc outside any module counts from the base of the nearest
  // caller's.
  Snapshot process;
  // The highest base, then how far each module lies below that; in pages.
  std::vector<std::uint64_t> bases;
};

RelativeSnapshot relative(Snapshot process);

// Throws if the bases do not fit the modules.
Snapshot absolute(RelativeSnapshot relative);

}  // namespace mpiwhy
