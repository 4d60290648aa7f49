// Finds the loaded files of a core that lacks the kernel's list of them, from the loader's own.
#pragma once

#include <vector>

#include "target/target.h"

namespace mpiwhy {

// One mapping for each of the core's segments that a program or a library is behind.
std::vector<Mapping> files_in_link_map(Target& core);

}  // namespace mpiwhy
