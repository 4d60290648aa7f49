#include "known/mpi_families.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr MpiAbi kOpenMpiAbi{.handles_are_pointers = true,
                             .world = {.symbol = "ompi_mpi_comm_world"},
                             .self = {.symbol = "ompi_mpi_comm_self"},
                             .null_request = {.symbol = "ompi_request_null"},
                             .null_info = {.symbol = "ompi_mpi_info_null"},
                             .errors_are_fatal = {.symbol = "ompi_mpi_errors_are_fatal"},
                             .byte = {.symbol = "ompi_mpi_byte"},
                             .integer = {.symbol = "ompi_mpi_int"},
                             .any_source = -1,
                             .any_tag = -1,
                             .nobody = -2,
                             .status_source = 0,
                             .status_tag = 4,
                             .status_bytes = 16,
                             .status_bytes_are_split = false,
                             .status_ignore = 0,
                             .in_place = 1,
                             .thread_multiple = {kThreadMultiple, kThreadMultiple}};

constexpr MpiAbi kMpichAbi{.handles_are_pointers = false,
                           .world = {kMpichWorld},
                           .self = {kMpichWorld + 1},
                           .null_request = {0x2c000000},
                           .null_info = {0x1c000000},
                           .errors_are_fatal = {0x54000000},
                           .byte = {0x4c00010d},
                           .integer = {0x4c000405},
                           .any_source = -2,
                           .any_tag = -1,
                           .nobody = -1,
                           .status_source = 8,
                           .status_tag = 12,
                           .status_bytes = 0,
                           .status_bytes_are_split = true,
                           .status_ignore = 1,
                           .in_place = -1,
                           .thread_multiple = {kThreadMultiple, kThreadMultiple}};

constexpr MpiAbi kStandardAbi{.handles_are_pointers = true,
                              .world = {0x101},
                              .self = {0x102},
                              .null_request = {0x180},
                              .null_info = {0x130},
                              .errors_are_fatal = {0x141},
                              .byte = {0x247},
                              .integer = {0x209},
                              .any_source = -1,
                              .any_tag = -2,
                              .nobody = -3,
                              .status_source = 0,
                              .status_tag = 4,
                              .status_bytes = std::nullopt,
                              .status_bytes_are_split = false,
                              .status_ignore = 0,
                              .in_place = 1,
                              .thread_multiple = {4096, 7},
                              .is_standard = true};

// Intel MPI, MVAPICH and Cray MPICH are of the MPICH family.
constexpr auto kFamilies = std::to_array<MpiFamily>({
    {"Open MPI", kOpenMpiAbi, MpiCodeBase::kOpenMpi},
    {"MPICH", kMpichAbi, MpiCodeBase::kMpich},
    {"Open MPI with the standard ABI", kStandardAbi, MpiCodeBase::kOpenMpi},
    {"MPICH with the standard ABI", kStandardAbi, MpiCodeBase::kMpich},
    {"an MPI with the standard ABI", kStandardAbi, MpiCodeBase::kUnknown},
});

constexpr auto kMarkers = std::to_array<std::pair<std::string_view, MpiCodeBase>>({
    {"ompi_mpi_comm_world", MpiCodeBase::kOpenMpi},
    {"MPIR_Dup_fn", MpiCodeBase::kMpich},
    {"MPIR_Err_create_code", MpiCodeBase::kMpich},
});

constexpr auto kMpichProducts = std::to_array<MpichProduct>({
    {"Cray MPICH", "MPICH_GPU_SUPPORT_ENABLED", false, "libmpi_gtl_cuda"},
    {"Intel MPI", "I_MPI_OFFLOAD", false},
    {"MVAPICH2", "MV2_USE_CUDA", false},
    {"MVAPICH", "MVP_ENABLE_GPU", true},
    {"MPICH", "MPIR_CVAR_ENABLE_GPU", true},
});

}  // namespace

const MpiFamily* find_mpi_family(MpiCodeBase code_base, bool has_standard_abi) {
  return find_first(kFamilies, [&](const MpiFamily& each) {
    return each.code_base == code_base && each.abi.is_standard == has_standard_abi;
  });
}

MpiCodeBase find_mpi_code_base(const std::function<bool(std::string_view)>& defines) {
  const auto* marker = find_first(kMarkers, [&](const auto& each) { return defines(each.first); });
  return marker != nullptr ? marker->second : MpiCodeBase::kUnknown;
}

std::span<const MpichProduct> mpich_products() { return kMpichProducts; }

}  // namespace mpiwhy
