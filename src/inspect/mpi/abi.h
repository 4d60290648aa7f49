// The two binary interfaces that MPI libraries come in, as their mpi.h files fix them.
#pragma once

#include <cstdint>

namespace mpiwhy {

struct MpiAbi {
  bool handles_are_pointers;
  int any_source;
  int nobody;  // MPI_PROC_NULL
  // Offsets in MPI_Status.
  std::uint64_t status_source;
  std::uint64_t status_tag;
  std::uint64_t status_bytes;
};

inline constexpr MpiAbi kOpenMpiAbi{true, -1, -2, 0, 4, 16};
inline constexpr MpiAbi kMpichAbi{false, -2, -1, 8, 12, 0};
inline constexpr std::uint64_t kMpichWorld = 0x44000000;
inline constexpr std::uint64_t kMpichNullRequest = 0x2c000000;
inline constexpr int kAnyTag = -1;
inline constexpr int kThreadMultiple = 3;

}  // namespace mpiwhy
