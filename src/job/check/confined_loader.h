// Starts a loader on a program that may be anyone's. Listing runs none of the program's code, but a
// crafted file can take the loader over, so the loader is allowed nothing but to read files.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace mpiwhy {

struct LoaderCommand {
  std::string file;  // the file to execute
  std::string name;  // the path by which the program names its loader
  std::string program;
};

// The loader gets only these two descriptors, and no terminal. Throws if it cannot be started.
pid_t start_confined_loader(const LoaderCommand& command,
                            const std::vector<std::string>& environment, int output, int errors);

}  // namespace mpiwhy
