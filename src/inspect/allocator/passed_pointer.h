// Recovers the pointer that free, realloc or delete was given, by each method in turn.
#pragma once

#include <string>
#include <vector>

#include "inspect/allocator/allocator_call.h"
#include "process/value_trace.h"

namespace mpiwhy {

struct PassedPointer {
  Known<RecoveredArgument> pointer = Unknown{};
  std::string found_by;              // set if it is not exact
  std::vector<ValueSource> sources;  // if it is lost: what it may have been
};

PassedPointer recover_passed_pointer(Code& code, const FoundCall& call,
                                     std::string_view abort_message,
                                     const CalleeClassifier& classify);

}  // namespace mpiwhy
