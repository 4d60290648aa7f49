// Addresses whose value alone tells what went wrong, in a core as in a log.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/address.h"

namespace mpiwhy {

// Linux maps nothing below this (vm.mmap_min_addr).
inline constexpr std::uint64_t kNullPage = 65536;

// Linux puts the main thread's stack here, at random. Without randomization, the libraries are at
// the top of this range.
inline constexpr Range kMainStack{Address(0x7ffb00000000), Address(0x800000000000)};
inline constexpr Address kUnrandomizedLibraries(0x7ffff0000000);
// Where mmap puts mappings.
inline constexpr Range kMappings{Address(0x100000000), Address(1ULL << 48U)};

struct HandleRange {
  std::uint64_t first;
  std::string_view what;
};

// MPICH's built-in handles are integers, with their kind in the top byte (see its mpi.h).
inline constexpr auto kMpichHandles = std::to_array<HandleRange>({
    {0x44000000, "MPI_COMM_WORLD"},
    {0x4c000000, "basic datatypes"},
    {0x58000000, "reduction operations"},
    {0x1c000000, "MPI_INFO_NULL"},
    {0x54000000, "error handlers"},
});

}  // namespace mpiwhy
