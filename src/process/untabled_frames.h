// Finds the caller of a frame whose code has no unwind table, from that code.
#pragma once

#include "process/unwinder.h"

namespace mpiwhy {

// With a link register, a PLT entry leaves the stack alone, and linkers give it no table.
bool is_in_untabled_stub(Code& code, const UnwoundFrame& frame);

// Sets the frame's address too.
std::optional<UnwoundFrame> step_without_table(Code& code, UnwoundFrame& frame);

}  // namespace mpiwhy
