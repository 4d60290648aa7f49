// Every object of Open MPI starts with its class, and a class has a name and a size: those validate
// a layout.
#pragma once

#include "inspect/mpi/mpi_library.h"
#include "process/process.h"

namespace mpiwhy::open_mpi {

inline constexpr std::uint64_t kListNext = 16;      // in an opal_list_item_t
inline constexpr std::uint64_t kDatatypeSize = 24;  // in an opal_datatype_t

// ompi_request_t
inline constexpr std::uint64_t kRequestSize = 160;
inline constexpr std::uint64_t kMaxRequestSize = 1024;  // with what a transport adds to it
inline constexpr std::uint64_t kComplete = 88;
inline constexpr std::uint64_t kIsPersistent = 100;
inline constexpr std::uint64_t kRequestOwner = 152;  // its communicator, file or window

// opal_free_list_t, from its fl_num_allocated to its fl_frag_class
struct FreeListShape {
  std::uint64_t allocated, per_allocation, waiting;
  std::uint64_t item_size, item_alignment, payload_size, payload_alignment;
  Address item_class;
};

std::string_view class_name(Process& process, std::optional<Address> of_class);
bool is_a(Process& process, std::optional<Address> object, std::string_view name);
// 0 if the class has no such ancestor.
std::uint64_t size_of_ancestor(Process& process, std::optional<Address> of_class,
                               std::string_view name);

// The library's table of communicators, in which each lies at its index.
struct CommunicatorTable {
  Address items;
  std::int32_t size = 0;
  std::int32_t used = 0;
};
std::optional<CommunicatorTable> find_communicator_table(Process& process,
                                                         const MpiLibrary& library);

// The number that the communicator has in all its members, if it has one.
std::optional<std::uint32_t> context_of(Process& process, const MpiLibrary& library,
                                        std::uint64_t handle);

}  // namespace mpiwhy::open_mpi
