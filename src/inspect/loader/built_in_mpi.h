// An MPI that is linked statically. Its symbols are not exported, and may be stripped.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "known/mpi_families.h"
#include "process/module.h"

namespace mpiwhy {

// Its addresses are the file's own.
struct BuiltInMpi {
  const MpiFamily* family = nullptr;
  std::map<std::string, std::uint64_t, std::less<>> symbols;
  // For a stripped program: "MPI_Recv" and the like, by where each starts.
  std::map<std::uint64_t, std::string> recognized;
};

// Null unless the module is a program that holds an MPI of a known family.
const BuiltInMpi* find_built_in_mpi(const LoadedModule& module);

// A function or a variable of MPI that the module exports, or has built in.
std::optional<Address> find_mpi_symbol(const LoadedModule& module, std::string_view name);

}  // namespace mpiwhy
