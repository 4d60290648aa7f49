// The families of MPI libraries: how each is recognized, and which binary interface it has.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

namespace mpiwhy {

// A predefined handle is a constant, or else the address of a symbol.
struct PredefinedHandle {
  std::uint64_t value = 0;
  std::string_view symbol;
};

// A binary interface, as its mpi.h fixes it.
struct MpiAbi {
  bool handles_are_pointers;
  PredefinedHandle world;
  PredefinedHandle self;
  PredefinedHandle null_request;
  PredefinedHandle null_info;
  PredefinedHandle errors_are_fatal;
  PredefinedHandle byte;
  PredefinedHandle integer;  // MPI_INT
  int any_source;
  int any_tag;
  int nobody;  // MPI_PROC_NULL
  // Offsets in MPI_Status.
  std::uint64_t status_source;
  std::uint64_t status_tag;
  std::optional<std::uint64_t> status_bytes;  // the standard's ABI leaves that to the library
  bool status_bytes_are_split;  // into two halves, with the "cancelled" bit between them
  std::int64_t status_ignore;
  std::int64_t in_place;
  std::array<int, 2>
      thread_multiple;       // MPICH 4.3 has a draft of the standard's, with a second value
  bool is_standard = false;  // that of MPI 5
};

inline constexpr std::uint64_t kMpichWorld = 0x44000000;
inline constexpr int kThreadMultiple = 3;  // inside both code bases, under any ABI

// The source code that a library is built from, which decides its private structures.
enum class MpiCodeBase : std::uint8_t { kUnknown, kOpenMpi, kMpich };

struct MpiFamily {
  std::string_view name;  // as snapshots store it
  const MpiAbi& abi;
  MpiCodeBase code_base = MpiCodeBase::kUnknown;
};

// Every MPI library exports this. A profiler may too, but has no family's marker.
inline constexpr std::string_view kMpiEntry = "PMPI_Init";
// The standard prescribes this name for a library with its ABI.
inline constexpr std::string_view kStandardMpiLibrary = "libmpi_abi";

// A library without a marker is in a family only if it has the standard's ABI.
const MpiFamily* find_mpi_family(MpiCodeBase code_base, bool has_standard_abi);

// By the symbols that only one code base defines.
MpiCodeBase find_mpi_code_base(const std::function<bool(std::string_view)>& defines);

// A product that is built from MPICH, and the variable that switches its CUDA support on.
struct MpichProduct {
  std::string_view name;
  std::string_view gpu_variable;  // its presence among the library's strings tells the product
  bool is_on_by_default = false;
  std::string_view gpu_library;  // set if the support is in a separate library, Cray's GTL
};

// The first row that fits counts.
std::span<const MpichProduct> mpich_products();

}  // namespace mpiwhy
