// Recognizes MPI, OpenMP and C++ runtimes, and which MPI serves each module.
#pragma once

#include <vector>

#include "inspect/loader/link_map.h"
#include "known/mpi_families.h"
#include "process/code.h"
#include "snapshot/module.h"

namespace mpiwhy {

// Null unless the module is an MPI library of a known family, or has one built in.
const MpiFamily* mpi_family_of(const LoadedModule& module);

// Fills in Module::runtime and Module::mpi_use.
void inspect_runtimes(Code& code, const LinkMap& link_map, std::vector<Module>& modules);

}  // namespace mpiwhy
