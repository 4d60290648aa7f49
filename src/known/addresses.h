// Addresses whose value alone tells what went wrong, in a core as in a log.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/address.h"

namespace mpiwhy {

// Linux maps nothing below this (vm.mmap_min_addr).
inline constexpr std::uint64_t kNullPage = 65536;

// Linux puts the main thread's stack at random in one of these, on x86-64 and on AArch64. Without
// randomization, the libraries are in the top 256 MiB too.
inline constexpr std::array kMainStacks = {Range{Address(0x7ffb00000000), Address(0x800000000000)},
                                           Range{Address(0xffffbf700000), Address(1ULL << 48U)}};
inline constexpr std::uint64_t kUnrandomizedLibraries = 256U << 20U;

// Linux's places for libraries on AArch64, the second with an unlimited stack. x86-64 uses neither.
inline constexpr std::array kAarch64Libraries = {
    Range{Address(0x800000000000), Address(1ULL << 48U)},
    Range{Address(0x400000000000), Address(0x410000000000)}};

// Where mmap puts mappings, on either architecture.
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
