// Finds the caller of a frame whose code has no unwind table, from that code.
#pragma once

#include "process/unwinder.h"

namespace mpiwhy {

// Sets the frame's address too.
std::optional<UnwoundFrame> step_without_table(Code& code, UnwoundFrame& frame);

}  // namespace mpiwhy
