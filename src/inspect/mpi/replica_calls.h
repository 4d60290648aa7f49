// Small helpers for calling MPI's functions in a replica.
#pragma once

#include "process/replica.h"

namespace mpiwhy {

// A pointer argument that leads into the call's scratch bytes.
inline std::uint64_t in_scratch(std::uint64_t offset = 0) {
  return Replica::scratch_address().value() + offset;
}

// It returned MPI_SUCCESS.
inline bool succeeded(const CallResult& result) {
  return result.returned() && static_cast<int>(result.value) == 0;
}

}  // namespace mpiwhy
