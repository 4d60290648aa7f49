// Crashes a sample, and reads what it said about itself.
#pragma once

#include <string>

#include "support/paths.h"
#include "support/program.h"

namespace mpiwhy::test {

// A sample's line "NAME=ADDRESS owner=FILE". The last one counts.
struct Truth {
  std::string address;
  std::string owner;  // a real path, or "none"
};
std::optional<Truth> truth_in(const std::string& output, const std::string& name);

struct Crashed {
  std::string core;
  std::string output;
};

// Whether the kernel writes cores into the working folder on this machine.
bool kernel_writes_cores();

// The kernel's core where there can be one, and otherwise gcore's, taken at the first fault.
Crashed crash(const Scratch& scratch, const Words& command, const Words& environment = {});

// The core in the folder; throws if there is none.
std::string core_in(const std::string& folder);

// Open MPI's launcher, with ranks whose command is yet to be added.
Words open_mpi(int ranks);

// A command that runs the rest of its line in the folder named by its rank, under `scratch`, so
// that cores do not overwrite each other.
Words in_own_folder(const Scratch& scratch);

// Something that not every machine can have. In CI its absence is a failure.
#define MPIWHY_NEEDS(condition, reason)           \
  if (!(condition)) {                             \
    ASSERT_EQ(getenv("CI"), nullptr) << (reason); \
    GTEST_SKIP() << (reason);                     \
  }

#define MPIWHY_NEEDS_KERNEL_CORES()   \
  MPIWHY_NEEDS(kernel_writes_cores(), \
               "core_pattern or ulimit -c keeps cores out of the working folder")

}  // namespace mpiwhy::test
