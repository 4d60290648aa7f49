#include "inspect/mpi/held_objects.h"

#include "inspect/loader/runtimes.h"
#include "inspect/mpi/mpi_library.h"
#include "inspect/mpi/requests.h"

namespace mpiwhy {
namespace {

struct LoadedMpi {
  const LoadedModule& module;
  MpiCodeBase code_base;
};

std::optional<LoadedMpi> loaded_mpi(const Process& process, const Snapshot& snapshot) {
  const Module* found = snapshot.mpi_library();
  if (found == nullptr) return std::nullopt;
  const LoadedModule& module = process.modules()[found - snapshot.modules.data()];
  const MpiFamily* family = mpi_family_of(module);
  return family != nullptr
             ? std::optional(LoadedMpi{mpi_internals(process, module), family->code_base})
             : std::nullopt;
}

}  // namespace

std::vector<Range> read_pending_buffers(Process& process, const Snapshot& snapshot) {
  std::vector<Range> buffers;
  const auto mpi = snapshot.mpi->pending.empty() ? std::nullopt : loaded_mpi(process, snapshot);
  if (!mpi) return buffers;
  const auto table = read_requests(process, mpi->module, mpi->code_base, snapshot.size);
  for (const MpiRequest& each : table ? table->active : std::vector<MpiRequest>()) {
    if (each.buffer && each.bytes.value_or(0) != 0 && !each.internal)
      buffers.push_back({*each.buffer, *each.buffer + *each.bytes});
  }
  return buffers;
}

HeldMpiObjects count_held_objects(Process& process, const Snapshot& snapshot) {
  HeldMpiObjects held;
  const auto mpi = loaded_mpi(process, snapshot);
  if (!mpi) return held;
  if (mpi->code_base == MpiCodeBase::kMpich)
    held.communicators = count_mpich_communicators(process, mpi->module);
  if (const auto table = read_requests(process, mpi->module, mpi->code_base, snapshot.size))
    held.requests = table->held;
  return held;
}

}  // namespace mpiwhy
