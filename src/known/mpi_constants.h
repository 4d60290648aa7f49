// The names of MPI's error classes and of predefined handles.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mpiwhy {

// "MPI_ERR_TRUNCATE". Empty for a number that is no class.
std::string open_mpi_error_class(int code);

// The class that MPICH's message words as "Message truncated". Empty if it names none.
std::string mpich_error_class(std::string_view message);

// In a handle of the MPICH family, the top two bits tell where the object is, and the next four
// what it is.
enum class MpichHandleKind : std::uint8_t { kCommunicator = 1, kDatatype = 3, kOperation = 6 };
bool is_mpich_handle(std::uint32_t handle, MpichHandleKind kind);
// "MPI_INT". Nothing unless it is predefined.
std::optional<std::string> mpich_handle_name(std::uint32_t handle);
std::optional<std::uint64_t> size_of_mpich_datatype(std::uint32_t handle);

// In the standard's ABI, a handle below this is predefined, and any other is the library's to
// choose.
inline constexpr std::uint64_t kEndOfStandardHandles = 0x1000;
bool is_standard_handle(std::uint64_t handle, MpichHandleKind kind);
std::optional<std::string> standard_handle_name(std::uint64_t handle);

// For "MPI_DOUBLE", on a 64-bit machine.
std::optional<std::uint64_t> size_of_named_datatype(std::string_view name);

}  // namespace mpiwhy
