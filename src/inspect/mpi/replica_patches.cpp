#include "inspect/mpi/replica_patches.h"

#include "inspect/loader/built_in_mpi.h"

namespace mpiwhy {
namespace {

void replace_function(const Process& process, std::string_view function, std::string_view code,
                      Replica& replica) {
  for (const LoadedModule& module : process.modules()) {
    if (const auto address = find_mpi_symbol(module, function))
      replica.replace(*address, std::string(code));
  }
}

}  // namespace

// The copy has one thread, so the locks that other threads hold mean nothing there.
void disarm_locks(const Process& process, MpiCodeBase code_base, Replica& replica) {
  const ReplicaPatches& patches = process.architecture().patches;
  for (const char* function : {"pthread_mutex_lock", "pthread_mutex_trylock",
                               "pthread_mutex_unlock", "pthread_spin_lock", "pthread_spin_unlock"})
    replace_function(process, function, patches.return_zero, replica);
  if (code_base != MpiCodeBase::kMpich) return;
  // MPICH keeps an owner and a count after its mutex. It asserts that the calling thread is not
  // the owner, and that the count is 0.
  replace_function(process, "pthread_self", patches.return_no_thread, replica);
  replace_function(process, "pthread_mutex_lock", patches.clear_mpich_lock_count, replica);
}

// A probe that finds nothing would go on to the network, or to memory that a core lacks.
void disarm_progress(const Process& process, Replica& replica) {
  for (const char* function : {"opal_progress", "ucp_worker_progress"})
    replace_function(process, function, process.architecture().patches.return_zero, replica);
}

// For a call that may otherwise poll the network until its time is up.
void stop_at_first_poll(const Process& process, Replica& replica) {
  constexpr std::string_view kNoInstruction = "\xff\xff\xff\xff";
  for (const char* function : {"epoll_wait", "poll", "sched_yield"})
    replace_function(process, function, kNoInstruction, replica);
}

// UCX may be built to assert that its progress function is not entered twice, and the copy was
// taken inside that function.
void allow_ucx_to_be_entered_again(const Process& process, Replica& replica) {
  for (const LoadedModule& module : process.modules()) {
    const auto entry = find_mpi_symbol(module, "ucp_worker_progress");
    if (entry)
      replica.replace(*entry, process.architecture().patches.without_entry_count(
                                  process.constant_bytes(*entry)));
  }
}

}  // namespace mpiwhy
