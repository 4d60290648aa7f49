// Recovers an argument of a call that is still on the stack, from optimized, stripped code.
//
// The argument's own register has long been reused. But the callee has moved the value somewhere,
// and the caller took it from somewhere, and those places may still hold it.
#pragma once

#include <span>

#include "base/error.h"
#include "machine/unwinder.h"

namespace mpiwhy {

struct RecoveredArgument {
  std::uint64_t value = 0;
  bool exact = true;  // false if it was read again from memory that may have changed since
};

struct CallOnStack {
  std::span<const UnwoundFrame> frames;  // innermost first
  std::size_t callee = 0;                // the frame that the call made
  Address entry;                         // the function that was given the argument
  // What the next frame called: `entry`, or a function that reaches it by tail calls. If that is
  // not known exactly, all that it may have been; if not at all, empty.
  std::vector<Address> called;
};

// Where the call that this frame waits in went, also if it went through a register or a vtable.
std::optional<Address> called_address(Code& code, const UnwoundFrame& frame);

// Every place that holds the value must agree, or the answer is unknown.
Known<RecoveredArgument> recover_argument(Code& code, const CallOnStack& call, Register argument);

}  // namespace mpiwhy
