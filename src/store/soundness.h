// What the rules and the views take for granted of a snapshot. A file may hold anything.
#pragma once

#include "model/snapshot.h"

namespace mpiwhy {

bool is_sound(const Snapshot& process);

}  // namespace mpiwhy
