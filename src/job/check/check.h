// What a program would load in this environment, without running any of its code.
//
// Its loader is asked to list the libraries, as ldd does, and is read while it waits to print
// them. By then it has mapped every file and fixed the order of search, but has run nothing.
#pragma once

#include <string>
#include <vector>

#include "inspect/inspect.h"

namespace mpiwhy {

struct CheckResult {
  Snapshot process;
  bool would_start = true;
};

// `words` are the program and its arguments, perhaps after `env NAME=VALUE`. `later` are libraries
// that it would open with dlopen. Throws if nothing can be said.
CheckResult check_loading(const std::vector<std::string>& words,
                          const std::vector<std::string>& later, InspectOptions options);

}  // namespace mpiwhy
