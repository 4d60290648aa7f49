// What the rules and the views take for granted of a snapshot. A file may hold anything.
#pragma once

#include "snapshot/snapshot.h"

namespace mpiwhy {

// Its module indexes must have been checked, as SharingPool does.
bool has_sound_modules(const Snapshot& process);
// Checks everything except the modules.
bool is_sound(const Snapshot& process);

}  // namespace mpiwhy
