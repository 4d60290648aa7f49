// Names the function that a frame was entered through. Its own symbol may be stripped, or belong to
// a function that the called function jumped to.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "process/argument_flow.h"

namespace mpiwhy {

struct EnteredCall {
  std::string_view name;
  CallOnStack call;
};

using NameTest = bool (*)(std::string_view);

// The first wanted function on the way from the caller's call instruction to the frame.
// `through_tail_calls` also looks past a function that the caller called, which takes longer.
std::optional<EnteredCall> find_entered_call(Code& code, std::span<const UnwoundFrame> frames,
                                             std::size_t index, NameTest wanted,
                                             bool through_tail_calls);

}  // namespace mpiwhy
