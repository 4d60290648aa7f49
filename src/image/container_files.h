// Opens the files of a live process's container, which are named by paths under /proc/PID/root.
#pragma once

#include <string>

#include "base/file.h"

namespace mpiwhy {

// "/proc/PID/root" for a file of a container; empty for any other.
std::string container_root_of(const std::string& path);

// Like open_regular_file, for a file that is to be mapped. A container's may be on FUSE, as in a
// SIF image. That ends with the container, after which a mapped page would raise SIGBUS, and it may
// refuse anyone outside its user namespace. So such a file is copied into memory, unless it is
// large.
RegularFile open_for_mapping(const std::string& path);

}  // namespace mpiwhy
