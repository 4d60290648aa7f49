// Traces an argument back to where its value can still be read, or to the call that made it:
// through callers that only passed it on, tail calls, libffi, and functions that have returned.
//
// Which way the program went is unknown, so there is one answer for each way that is possible.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "process/argument_flow.h"

namespace mpiwhy {

struct ValueSource {
  enum class Kind : std::uint8_t { kUnknown, kValue, kResult };

  Kind kind = Kind::kUnknown;
  std::uint64_t value = 0;  // for a result: what was added to it
  bool exact = true;        // false if memory may have changed, or a call's target was assumed
  // For a result: the function that made it, and the instruction that called that. For an
  // unknown value: the function that returned it, if that much is known.
  Address function;
  std::string_view name;
  Address call;

  bool operator==(const ValueSource&) const = default;
};

enum class CalleeKind : std::uint8_t {
  kOrdinary,
  kSystem,         // taken not to store the value, so it is entered only for its result
  kReturnsResult,  // the trace ends at its result
  kStoresResult,   // the same, for the word that its first argument points to
};
using CalleeClassifier = std::function<CalleeKind(Address function, std::string_view name)>;

std::vector<ValueSource> trace_first_argument(Code& code, const CallOnStack& call,
                                              const CalleeClassifier& classify);

// Where the call that the frame at `index` waits in went. It looks further than called_address.
std::optional<Address> trace_called_address(Code& code, std::span<const UnwoundFrame> frames,
                                            std::size_t index);

}  // namespace mpiwhy
