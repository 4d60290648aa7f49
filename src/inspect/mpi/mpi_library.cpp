#include "inspect/mpi/mpi_library.h"

#include "base/containers.h"
#include "inspect/loader/runtimes.h"

namespace mpiwhy {
namespace {

const MpiAbi& own_abi_of_open_mpi() { return find_mpi_family(MpiCodeBase::kOpenMpi, false)->abi; }

}  // namespace

std::uint64_t MpiLibrary::value_of(const PredefinedHandle& handle) const {
  if (handle.symbol.empty()) return handle.value;
  // The program may hold a copy.
  const auto bound = link_map.look_up(module.index, handle.symbol);
  return (bound ? bound->address : find_mpi_symbol(internals, handle.symbol).value_or(Address()))
      .value();
}

std::optional<Address> MpiLibrary::function(std::string_view name) const {
  return find_mpi_symbol(module, fmt::format("PMPI_{}", name));
}

Address MpiLibrary::open_mpi_communicator(std::uint64_t handle) const {
  if (abi.is_standard && handle == abi.world.value)
    return Address(value_of(own_abi_of_open_mpi().world));
  if (abi.is_standard && handle == abi.self.value)
    return Address(value_of(own_abi_of_open_mpi().self));
  return Address(handle);
}

std::uint64_t MpiLibrary::handle_of_open_mpi_communicator(Address object) const {
  for (const std::uint64_t handle : {abi.world.value, abi.self.value}) {
    if (abi.is_standard && object == open_mpi_communicator(handle)) return handle;
  }
  return object.value();
}

const LoadedModule& mpi_internals(const Process& process, const LoadedModule& library) {
  const LoadedModule* other = find_first(process.modules(), [&](const LoadedModule& each) {
    return each.soname().starts_with("libopen_mpi") &&
           contains(library.image->dynamic().needed(), each.soname());
  });
  return process.modules()[other != nullptr ? other->index : library.index];
}

std::optional<MpiLibrary> find_mpi_library(const Process& process, const LinkMap& link_map,
                                           const Snapshot& snapshot) {
  const Module* found = snapshot.mpi_library();
  if (found == nullptr) return std::nullopt;
  const LoadedModule& module = process.modules()[found - snapshot.modules.data()];
  const MpiFamily* family = mpi_family_of(module);
  if (family == nullptr) return std::nullopt;
  MpiLibrary library{module, mpi_internals(process, module), family->abi, family->code_base,
                     link_map};
  library.world = library.value_of(family->abi.world);
  return library;
}

}  // namespace mpiwhy
