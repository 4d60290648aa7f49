#include "known/mpi_constants.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

// From 1, as in the mpi.h of Open MPI 1.2 to 5.
constexpr std::string_view kOpenMpiClasses =
    "BUFFER COUNT TYPE TAG COMM RANK REQUEST ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE "
    "OTHER "
    "INTERN IN_STATUS PENDING ACCESS AMODE ASSERT BAD_FILE BASE CONVERSION DISP DUP_DATAREP "
    "FILE_EXISTS FILE_IN_USE FILE INFO_KEY INFO_NOKEY INFO_VALUE INFO IO KEYVAL LOCKTYPE NAME "
    "NO_MEM "
    "NOT_SAME NO_SPACE NO_SUCH_FILE PORT QUOTA READ_ONLY RMA_CONFLICT RMA_SYNC SERVICE SIZE SPAWN "
    "UNSUPPORTED_DATAREP UNSUPPORTED_OPERATION WIN";
constexpr int kOpenMpiRmaRange = 68;

// clang-format off
constexpr auto kMpichClassWords = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Message truncated", "TRUNCATE"}, {"Invalid buffer pointer", "BUFFER"}, {"Invalid count", "COUNT"},
    {"Invalid datatype", "TYPE"}, {"Invalid tag", "TAG"}, {"Invalid communicator", "COMM"},
    {"Invalid rank", "RANK"}, {"Invalid root", "ROOT"}, {"Invalid group", "GROUP"}, {"Invalid MPI_Op", "OP"},
    {"Invalid MPI_Request", "REQUEST"}, {"Request pending due to failure", "REQUEST"},
    {"Invalid topology", "TOPOLOGY"}, {"Invalid dimension argument", "DIMS"}, {"Invalid argument", "ARG"},
    {"Invalid MPI_Win", "WIN"}, {"Invalid MPI_Info", "INFO"}, {"Invalid keyval", "KEYVAL"},
    {"Invalid size argument", "SIZE"}, {"Invalid displacement argument", "DISP"},
    {"Wrong synchronization of RMA calls", "RMA_SYNC"}, {"Unable to allocate memory", "NO_MEM"},
    {"Internal MPI error", "INTERN"}, {"See the MPI_ERROR field in MPI_Status", "IN_STATUS"},
    {"Other MPI error", "OTHER"},
});

// A basic datatype has its size in the second byte.
constexpr auto kMpichNames = std::to_array<std::pair<std::uint32_t, std::string_view>>({
    {0x04000000, "COMM_NULL"}, {0x44000000, "COMM_WORLD"}, {0x44000001, "COMM_SELF"},
    {0x18000000, "OP_NULL"}, {0x58000001, "MAX"}, {0x58000002, "MIN"}, {0x58000003, "SUM"}, {0x58000004, "PROD"},
    {0x58000005, "LAND"}, {0x58000006, "BAND"}, {0x58000007, "LOR"}, {0x58000008, "BOR"}, {0x58000009, "LXOR"},
    {0x5800000a, "BXOR"}, {0x5800000b, "MINLOC"}, {0x5800000c, "MAXLOC"}, {0x5800000d, "REPLACE"},
    {0x5800000e, "NO_OP"},
    {0x0c000000, "DATATYPE_NULL"}, {0x4c000101, "CHAR"}, {0x4c000118, "SIGNED_CHAR"}, {0x4c000102, "UNSIGNED_CHAR"},
    {0x4c00010d, "BYTE"}, {0x4c00010f, "PACKED"}, {0x4c000203, "SHORT"}, {0x4c000204, "UNSIGNED_SHORT"},
    {0x4c000405, "INT"}, {0x4c000406, "UNSIGNED"}, {0x4c000807, "LONG"}, {0x4c000808, "UNSIGNED_LONG"},
    {0x4c000809, "LONG_LONG_INT"}, {0x4c000819, "UNSIGNED_LONG_LONG"}, {0x4c00040a, "FLOAT"},
    {0x4c00080b, "DOUBLE"}, {0x4c00100c, "LONG_DOUBLE"}, {0x4c000816, "2INT"}, {0x8c000000, "FLOAT_INT"},
    {0x8c000001, "DOUBLE_INT"}, {0x4c000137, "INT8_T"}, {0x4c000238, "INT16_T"}, {0x4c000439, "INT32_T"},
    {0x4c00083a, "INT64_T"}, {0x4c00013b, "UINT8_T"}, {0x4c00023c, "UINT16_T"}, {0x4c00043d, "UINT32_T"},
    {0x4c00083e, "UINT64_T"}, {0x4c00013f, "C_BOOL"}, {0x4c000133, "CXX_BOOL"}, {0x4c000840, "C_FLOAT_COMPLEX"},
    {0x4c001041, "C_DOUBLE_COMPLEX"}, {0x4c00011a, "CHARACTER"}, {0x4c00041b, "INTEGER"}, {0x4c00041c, "REAL"},
    {0x4c00041d, "LOGICAL"}, {0x4c00081e, "COMPLEX"}, {0x4c00081f, "DOUBLE_PRECISION"},
    {0x4c001022, "DOUBLE_COMPLEX"}, {0x4c000427, "REAL4"}, {0x4c000829, "REAL8"}, {0x4c000430, "INTEGER4"},
    {0x4c000831, "INTEGER8"}, {0x4c000828, "COMPLEX8"}, {0x4c00102a, "COMPLEX16"},
});

constexpr auto kStandardNames = std::to_array<std::pair<std::uint32_t, std::string_view>>({
    {0x100, "COMM_NULL"}, {0x101, "COMM_WORLD"}, {0x102, "COMM_SELF"},
    {0x20, "OP_NULL"}, {0x21, "SUM"}, {0x22, "MIN"}, {0x23, "MAX"}, {0x24, "PROD"}, {0x28, "BAND"}, {0x29, "BOR"},
    {0x2a, "BXOR"}, {0x30, "LAND"}, {0x31, "LOR"}, {0x32, "LXOR"}, {0x38, "MINLOC"}, {0x39, "MAXLOC"},
    {0x3c, "REPLACE"}, {0x3d, "NO_OP"},
    {0x200, "DATATYPE_NULL"}, {0x207, "PACKED"}, {0x208, "SHORT"}, {0x209, "INT"}, {0x20a, "LONG"},
    {0x20b, "LONG_LONG_INT"}, {0x20c, "UNSIGNED_SHORT"}, {0x20d, "UNSIGNED"}, {0x20e, "UNSIGNED_LONG"},
    {0x20f, "UNSIGNED_LONG_LONG"}, {0x210, "FLOAT"}, {0x212, "C_FLOAT_COMPLEX"}, {0x214, "DOUBLE"},
    {0x216, "C_DOUBLE_COMPLEX"}, {0x218, "LOGICAL"}, {0x219, "INTEGER"}, {0x21a, "REAL"}, {0x21b, "COMPLEX"},
    {0x21c, "DOUBLE_PRECISION"}, {0x21d, "DOUBLE_COMPLEX"}, {0x220, "LONG_DOUBLE"}, {0x228, "FLOAT_INT"},
    {0x229, "DOUBLE_INT"}, {0x22b, "2INT"}, {0x238, "C_BOOL"}, {0x239, "CXX_BOOL"}, {0x240, "INT8_T"},
    {0x241, "UINT8_T"}, {0x243, "CHAR"}, {0x244, "SIGNED_CHAR"}, {0x245, "UNSIGNED_CHAR"}, {0x247, "BYTE"},
    {0x248, "INT16_T"}, {0x249, "UINT16_T"}, {0x250, "INT32_T"}, {0x251, "UINT32_T"}, {0x258, "INT64_T"},
    {0x259, "UINT64_T"},
});
// clang-format on

constexpr std::uint32_t kMpichBasicDatatype = 0x4c;  // its top byte

}  // namespace

std::string open_mpi_error_class(int code) {
  if (code == kOpenMpiRmaRange) return "MPI_ERR_RMA_RANGE";
  const auto names = split(kOpenMpiClasses, " ");
  return code >= 1 && code <= std::ssize(names) ? "MPI_ERR_" + std::string(names[code - 1]) : "";
}

std::string mpich_error_class(std::string_view message) {
  const std::string_view first_line = message.substr(0, message.find('\n'));
  const auto* row = find_first(kMpichClassWords, [&](const auto& each) {
    return first_line.find(each.first) != std::string_view::npos;
  });
  return row != nullptr ? "MPI_ERR_" + std::string(row->second) : "";
}

bool is_mpich_handle(std::uint32_t handle, MpichHandleKind kind) {
  return handle >> 30U != 0 && (handle >> 26U & 0xfU) == static_cast<std::uint32_t>(kind);
}

std::optional<std::string> mpich_handle_name(std::uint32_t handle) {
  const auto* row = find_first(kMpichNames, [&](const auto& each) { return each.first == handle; });
  return row != nullptr ? std::optional("MPI_" + std::string(row->second)) : std::nullopt;
}

std::optional<std::uint64_t> size_of_mpich_datatype(std::uint32_t handle) {
  if (handle >> 24U != kMpichBasicDatatype) return std::nullopt;
  return handle >> 8U & 0xffU;
}

bool is_standard_handle(std::uint64_t handle, MpichHandleKind kind) {
  // Each kind has a range, which starts with its null handle.
  switch (kind) {
    case MpichHandleKind::kOperation: return handle > 0x20 && handle < 0x40;
    case MpichHandleKind::kCommunicator: return handle > 0x100 && handle <= 0x102;
    default: return handle > 0x200 && handle < 0x400;
  }
}

std::optional<std::string> standard_handle_name(std::uint64_t handle) {
  const auto* row =
      find_first(kStandardNames, [&](const auto& each) { return each.first == handle; });
  return row != nullptr ? std::optional("MPI_" + std::string(row->second)) : std::nullopt;
}

std::optional<std::uint64_t> size_of_named_datatype(std::string_view name) {
  const auto* row = find_first(
      kMpichNames, [&](const auto& each) { return "MPI_" + std::string(each.second) == name; });
  return row != nullptr ? size_of_mpich_datatype(row->first) : std::nullopt;
}

}  // namespace mpiwhy
