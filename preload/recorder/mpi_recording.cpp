#include "preload/recorder/mpi_recording.h"

#include "preload/common/guards.h"
#include "preload/common/loaded_modules.h"
#include "preload/recorder/ledger.h"
#include "preload/recorder/thread_table.h"

// Readers find it by its magic, on a page of this library's data.
[[gnu::visibility("default")]] constinit mpiwhy::records::MpiRecords mpiwhy_mpi_records{};

namespace mpiwhy::recorder {

constinit thread_local MpiLocals mpi_locals{};
constinit bool handles_are_pointers = false;

namespace {

constexpr records::MpiRecords& kept = mpiwhy_mpi_records;
constinit thread_local records::MpiThread unlisted_entry{};

// Open MPI, and the standard's own binary interface, have handles as wide as pointers.
bool has_wide_handles() {
  const std::string_view path = place_of(find_next("PMPI_Comm_rank")).path;
  return find_next("ompi_mpi_comm_world") != nullptr ||
         path.find("libmpi_abi") != std::string_view::npos;
}

}  // namespace

records::MpiThread& claim_mpi_entry() {
  const KeepErrno keep;
  const bool are_wide = has_wide_handles();
  const Lock lock;
  if (kept.magic == 0) {
    handles_are_pointers = are_wide;
    for (std::size_t index = 0; index < kMpiFunctions.size(); ++index)
      records::set_text(kept.functions[index], kMpiFunctions[index].name);
    kept.version = records::kMpiVersion;
    kept.size = sizeof kept;
    kept.magic = records::kMpiMagic;
  }
  mpi_locals.entry = entry_for_this_thread(kept.threads, kept.thread_count);
  if (mpi_locals.entry != nullptr) return *mpi_locals.entry;
  ++kept.lost_threads;
  return *(mpi_locals.entry = &unlisted_entry);
}

records::MpiCommunicator* new_communicator(std::uint64_t handle, std::uint64_t lineage) {
  records::MpiCommunicator* entry =
      handle > records::kGivenUp ? find_communicator(handle) : nullptr;
  if (entry == nullptr && handle > records::kGivenUp) entry = claim(kept.communicators, handle);
  if (entry != nullptr) *entry = {handle, 0, lineage};
  return entry;
}

}  // namespace mpiwhy::recorder
