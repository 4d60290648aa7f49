// Runs the dataflow over a function's instructions, forwards from its entry or back from a call.
#pragma once

#include <optional>
#include <vector>

#include "machine/code.h"
#include "machine/flow_state.h"

namespace mpiwhy {

// What holds just before `goal` on every path from `entry`. With `stop_at_goal`, paths that come
// back to it do not count.
std::optional<FlowState> flow(Code& code, Address entry, const FlowState& start, Address goal,
                              bool stop_at_goal = false);

// What holds just before the instruction, once for each of the short ways that lead to it.
std::vector<FlowState> flow_on_approaches(Code& code, const Instruction& goal);

}  // namespace mpiwhy
