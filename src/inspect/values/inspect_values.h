// Reads a process's variables: those that a report may need, or the expression that was asked for.
#pragma once

#include "inspect/python/inspect_python.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

struct ValueOptions {
  std::optional<std::string> expression;  // of `mpiwhy print`
  bool keeps_all = false;                 // for --with-values: more frames, and arrays' elements
};

// The snapshot's threads and its crash must be complete. `stacks` has one entry for each of the
// process's threads. A sleeping thread may be stopped for its registers, so this comes last.
void inspect_values(Target& target, Code& code, const std::vector<UnwoundStack>& stacks,
                    PythonInspection& python, const ValueOptions& options, Snapshot& snapshot);

}  // namespace mpiwhy
