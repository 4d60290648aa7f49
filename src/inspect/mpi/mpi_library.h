// The MPI that serves a process, with the values that its predefined handles have there.
#pragma once

#include <optional>

#include "inspect/loader/built_in_mpi.h"
#include "inspect/loader/link_map.h"
#include "known/mpi_families.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

struct MpiLibrary {
  const LoadedModule& module;     // has the functions of the C interface
  const LoadedModule& internals;  // has the variables; another module from Open MPI 6 on
  const MpiAbi& abi;
  MpiCodeBase code_base;
  const LinkMap& link_map;
  std::uint64_t world = 0;  // the handle of MPI_COMM_WORLD

  std::uint64_t value_of(const PredefinedHandle& handle) const;
  // `name` is without its PMPI_.
  std::optional<Address> function(std::string_view name) const;

  // For Open MPI. Under the standard ABI, a predefined communicator's handle is not its address.
  Address open_mpi_communicator(std::uint64_t handle) const;
  std::uint64_t handle_of_open_mpi_communicator(Address object) const;
};

std::optional<MpiLibrary> find_mpi_library(const Process& process, const LinkMap& link_map,
                                           const Snapshot& snapshot);

const LoadedModule& mpi_internals(const Process& process, const LoadedModule& library);

}  // namespace mpiwhy
