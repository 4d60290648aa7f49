// Holds a process that ends the job without a signal: by MPI_Abort, or by a premature exit.
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "preload/common/guards.h"
#include "preload/hold/libraries.h"
#include "preload/hold/monitor_client.h"
#include "preload/hold/signals.h"

namespace mpiwhy::preload {
namespace {

using Word = std::uintptr_t;
using recorder::find_next;

enum class Phase { kNoMpi, kBefore, kRunning, kAfter };

constinit std::atomic_flag has_ended;
constinit std::atomic_flag is_finalizing;
constinit Next<void(int)> next_exit("exit");
constinit Next<void(int)> next_exit_at_once("_exit");
constinit Next<int(Word, int)> next_abort("MPI_Abort");
constinit Next<int(Word, int)> next_profiled_abort("PMPI_Abort");
// Null if MPI was not loaded at the start.
constinit void* linked_initialized = nullptr;
constinit void* linked_finalized = nullptr;

// The standard lets any thread make these two calls, at any time.
Phase mpi_phase() {
  const auto says = [](void* function) {
    int answer = 0;
    reinterpret_cast<int (*)(int*)>(function)(&answer);
    return answer != 0;
  };
  const bool is_linked = linked_initialized != nullptr;
  void* initialized = is_linked ? linked_initialized : find_in_opened_mpi("PMPI_Initialized");
  if (initialized == nullptr) return Phase::kNoMpi;
  void* finalized = is_linked ? linked_finalized : find_in_opened_mpi("PMPI_Finalized");
  if (finalized == nullptr) return Phase::kNoMpi;
  if (is_finalizing.test() || says(finalized)) return Phase::kAfter;
  return says(initialized) ? Phase::kRunning : Phase::kBefore;
}

// A macro, so that the stack is unwound from the hook's own frame.
#define MPIWHY_HOLD_HERE(event)                                               \
  do {                                                                        \
    ucontext_t context{};                                                     \
    getcontext(&context);                                                     \
    std::copy_n(context.uc_mcontext.gregs, NGREG, (event).registers.begin()); \
    hold(event);                                                              \
  } while (false)

// `is_last` says that no exit handler is left that could still call MPI_Finalize.
bool is_premature_exit(int status, bool is_last, Event& event) {
  event = {Event::kExit, 0, status};
  event.error_number = errno;
  if ((status == 0 && !is_last) || !is_first_process() || has_ended.test()) return false;
  const recorder::KeepErrno keep;
  const Phase phase = mpi_phase();
  event.was_in_mpi = phase == Phase::kRunning ? 1 : 0;
  const bool has_failed =
      status != 0 && (phase == Phase::kBefore || has_faulted() || event.error_number == ENOMEM);
  return ((phase == Phase::kRunning && is_last) || has_failed) && !has_ended.test_and_set();
}

// A return from main reaches exit inside libc, past our hook.
void after_main(int status, void* /*argument*/) {
  if (Event event; is_premature_exit(status, true, event)) MPIWHY_HOLD_HERE(event);
}

template <typename Function>
Function* required(const char* name, Function* known = nullptr) {
  const recorder::KeepErrno keep;
  if (known != nullptr) return known;
  if (void* function = find_next(name)) return reinterpret_cast<Function*>(function);
  dprintf(STDERR_FILENO, "%s: symbol lookup error: undefined symbol: %s\n", program_invocation_name,
          name);
  syscall(SYS_exit_group, 127);
  __builtin_unreachable();
}

bool is_first_abort(int code, Event& event) {
  event = {Event::kAbort, 0, code};
  event.error_number = errno;
  event.was_in_mpi = 1;
  return is_active() && !has_ended.test_and_set();
}

// A rank that cannot talk to its launcher starts as a singleton, and may finish without an error.
// The variables only raise the suspicion; the monitor asks the MPI library, in a replica.
[[gnu::noinline]] void ask_if_singleton() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (is_finalizing.test_and_set() || !is_first_process()) return;
  const bool is_understood =
      find_next("ompi_mpi_comm_world") != nullptr ? is_set("PMIX_RANK") : is_set("PMI_RANK");
  if (Event event{Event::kMaybeSingleton}; is_rank() && !is_understood) MPIWHY_HOLD_HERE(event);
}

}  // namespace

void start_exit_hooks() {
  next_exit.get();
  next_exit_at_once.get();
  next_abort.get();
  next_profiled_abort.get();
  linked_initialized = find_next("PMPI_Initialized");
  linked_finalized = find_next("PMPI_Finalized");
  on_exit(after_main, nullptr);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
MPIWHY_EXPORT void exit(int status) noexcept {
  if (Event event; is_premature_exit(status, false, event)) MPIWHY_HOLD_HERE(event);
  next_exit.get()(status);
  __builtin_unreachable();
}

MPIWHY_EXPORT void _exit(int status) {
  if (Event event; is_premature_exit(status, true, event)) MPIWHY_HOLD_HERE(event);
  next_exit_at_once.get()(status);
  __builtin_unreachable();
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)

// A communicator is a pointer or an int; either fits a word.
MPIWHY_EXPORT int MPI_Abort(Word communicator, int code) {
  if (Event event; is_first_abort(code, event)) MPIWHY_HOLD_HERE(event);
  return required("MPI_Abort", next_abort.get())(communicator, code);
}

MPIWHY_EXPORT int PMPI_Abort(Word communicator, int code) {
  if (Event event; is_first_abort(code, event)) MPIWHY_HOLD_HERE(event);
  return required("PMPI_Abort", next_profiled_abort.get())(communicator, code);
}

MPIWHY_EXPORT int MPI_Finalize() {
  ask_if_singleton();
  return required<int()>("MPI_Finalize")();
}

MPIWHY_EXPORT int PMPI_Finalize() {
  ask_if_singleton();
  return required<int()>("PMPI_Finalize")();
}

}  // namespace mpiwhy::preload
