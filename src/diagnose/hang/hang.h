// Explains why a job's ranks and threads wait.
#pragma once

#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

struct Hang {
  std::vector<Finding> findings;  // the most certain first
  WaitFor waits;
};

// `explained` are the processes whose crash has a cause. That explains the waits for them too.
Hang diagnose_hang(const Job& job, const std::vector<std::size_t>& explained);

}  // namespace mpiwhy
