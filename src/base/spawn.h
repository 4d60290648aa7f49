// Starts a program.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"

namespace mpiwhy {

enum class ProcessGroup : std::uint8_t { kInherited, kNew, kNewSession };

struct SpawnOptions {
  std::map<int, int> descriptors;  // the child's descriptor number -> ours
  ProcessGroup group = ProcessGroup::kInherited;
  // A debugger holds descriptors that are not marked close-on-exec.
  bool closes_other_descriptors = false;
};

// The child starts with no signal blocked. The reason for a failure is the text of the errno.
Known<pid_t> spawn(const std::vector<std::string>& command,
                   const std::vector<std::string>& environment, const SpawnOptions& options);

// The argv or envp form of a list of strings, which must outlive the result.
std::vector<char*> null_terminated(const std::vector<std::string>& strings);

}  // namespace mpiwhy
