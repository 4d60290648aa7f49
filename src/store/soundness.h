// What the rules and the views take for granted of a snapshot. A file may hold anything.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

// It changes nothing.
bool has_sound_indexes(Snapshot& process);

// All the rest, given that.
bool is_sound(const Snapshot& process);

}  // namespace mpiwhy
