// Recovers the arguments of a call that is still on the stack, from optimized, stripped code.
//
// An argument's own register has long been reused. But the callee has moved the value somewhere,
// and the caller took it from somewhere, and those places may still hold it.
#pragma once

#include <span>

#include "base/error.h"
#include "process/unwinder.h"

namespace mpiwhy {

struct RecoveredArgument {
  std::uint64_t value = 0;
  bool exact = true;  // false if it was read again from memory that may have changed since
};

struct CallOnStack {
  std::span<const UnwoundFrame> frames;  // innermost first
  std::size_t callee = 0;                // the frame that the call made
  Address entry;                         // the function that was given the arguments
  // What the next frame called: `entry`, or a function that reaches it by tail calls. If that is
  // not known exactly, all that it may have been; if not at all, empty.
  std::vector<Address> called;
};

// Where the call that this frame waits in went, also if it went through a register or a vtable.
std::optional<Address> called_address(Code& code, const UnwoundFrame& frame);

// The number of the system call that this instruction makes, where the code before it sets a
// constant.
std::optional<int> system_call_number(Code& code, const Instruction& call);

// The first argument of the system call that the frame has just made, where its result has replaced
// it.
std::optional<std::uint64_t> replaced_system_call_argument(Code& code, UnwoundFrame frame,
                                                           const Instruction& call);

struct Parameter {
  std::uint32_t index = 0;  // counted from 0; the later ones are on the stack
  bool is_int = false;      // 32 bits wide
  // The callee is known never to change it. So a register that it reloads from its frame counts.
  bool is_constant = false;
};

// One answer for each parameter. Every place that holds a value must agree, or it is unknown.
std::vector<Known<RecoveredArgument>> recover_arguments(Code& code, const CallOnStack& call,
                                                        const std::vector<Parameter>& parameters);

// The first argument, as the callee saves it in its own frame on some of its paths. Whether it took
// such a path is unknown, so two slots must agree, and even then an earlier call may have left
// them.
std::optional<std::uint64_t> spilled_first_argument(Code& code, const CallOnStack& call);

inline Known<RecoveredArgument> recover_first_pointer(Code& code, const CallOnStack& call) {
  return recover_arguments(code, call, {Parameter()}).front();
}

struct FfiCall {
  Address function;
  std::vector<std::uint64_t> arguments;  // the leading arguments that go in general registers
};

// Nothing unless the frame at `index` is libffi's, and waits in the call that it was asked to make.
// In ffi_call.cpp.
std::optional<FfiCall> read_ffi_call(Code& code, std::span<const UnwoundFrame> frames,
                                     std::size_t index);

}  // namespace mpiwhy
