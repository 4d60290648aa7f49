// Reads a call that libffi makes, as for Python's ctypes. Its registers are loaded from stack that
// the callee overwrites, but the arguments of ffi_call still describe them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "process/unwinder.h"

namespace mpiwhy {

struct FfiCall {
  Address function;
  std::vector<std::uint64_t> arguments;  // the leading arguments that go in general registers
};

// Nothing unless the frame at `index` is libffi's, and waits in the call that it was asked to make.
std::optional<FfiCall> read_ffi_call(Code& code, std::span<const UnwoundFrame> frames,
                                     std::size_t index);

}  // namespace mpiwhy
