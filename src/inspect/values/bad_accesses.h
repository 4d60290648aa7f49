// Finds the expression on a failing line that is to blame.
#pragma once

#include "inspect/values/frame_plan.h"
#include "values/variable.h"

namespace mpiwhy {

struct FailureFacts {
  std::optional<Address> fault;  // set if this very frame faulted
  std::optional<Range> freed;    // a freed block that the process is known to have used
  bool callee_met_null = false;  // a function that it called has faulted near the address 0
  bool is_arithmetic = false;
};

// If some lead to the faulting address, only those.
std::vector<BadAccess> find_bad_accesses(const Scope& scope, const FramePlan& plan,
                                         const FailureFacts& failure);

}  // namespace mpiwhy
