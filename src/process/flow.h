// Runs the dataflow over a function's instructions, forwards from its entry or back from a call.
#pragma once

#include <optional>
#include <vector>

#include "process/code.h"
#include "process/flow_state.h"

namespace mpiwhy {

// The instructions that can run next. A call counts as one step.
std::vector<Address> successors(Code& code, const Instruction& instruction);

// What holds just before `goal` on every path from `entry`. With `stop_at_goal`, paths that come
// back to it do not count.
std::optional<FlowState> flow(Code& code, Address entry, const FlowState& start, Address goal,
                              bool stop_at_goal = false);

// What holds just before the instruction, once for each of the short ways that lead to it.
std::vector<FlowState> flow_on_approaches(Code& code, const Instruction& goal);

// Takes such a state on from a call of `called` to `entry`, if that jumps there without a branch.
// The argument registers are then those of `entry`, and the rest still the caller's.
bool flow_into_tail_call(Code& code, Address called, Address entry, FlowState& state);

}  // namespace mpiwhy
