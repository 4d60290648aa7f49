// A rank that tries a file's lock again and again is in no wait that the kernel knows of. But the
// ranks that wait for it show what they hold.
#pragma once

#include <optional>

#include "diagnose/finding.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// `sleeper` is the leading thread of `process`, and `holder` waits for that rank in `call`.
// Nothing unless that thread is in a library's loop for one of the holder's locks.
std::optional<Finding> explain_polled_lock(const Snapshot& process, const Thread& sleeper,
                                           const Snapshot& holder, const Operation& call);

// For any other thread that sleeps, in a loop that is not known.
void mention_held_lock(const Snapshot& holder, Finding& finding);

}  // namespace mpiwhy
