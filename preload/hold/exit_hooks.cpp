// Holds a process that ends the job without a signal: by MPI_Abort, by an error that MPI has found,
// or by an exit that is premature or has an error status.
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "preload/arch/host.h"
#include "preload/common/guards.h"
#include "preload/hold/libraries.h"
#include "preload/hold/monitor_client.h"
#include "preload/hold/signals.h"

// musl lacks these two, and would refuse to start any program that has this library preloaded.
#pragma weak getcontext
#pragma weak on_exit

namespace mpiwhy::preload {
namespace {

using Word = std::uintptr_t;
using recorder::find_next;

enum class Phase { kNoMpi, kBefore, kRunning, kAfter };

constinit std::atomic_flag has_ended;
constinit std::atomic_flag is_finalizing;
// Noted at the start, since a singleton of Open MPI sets PMIX_RANK itself.
constinit bool started_by_pmix = false;
constinit bool started_by_pmi = false;
constinit std::atomic_flag was_ended_by_mpich;
constinit Next<void(int)> next_exit("exit");
constinit Next<void(int)> next_exit_at_once("_exit");
constinit Next<int(Word, int)> next_open_mpi_abort("ompi_mpi_abort");
constinit Next<void()> next_open_mpi_delay("opal_delay_abort");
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
#define MPIWHY_HOLD_HERE(event)                           \
  do {                                                    \
    ucontext_t context{};                                 \
    getcontext(&context);                                 \
    host::copy_own_registers(context, (event).registers); \
    hold(event);                                          \
  } while (false)

// `is_last` says that no exit handler is left that could still call MPI_Finalize.
bool is_failing_exit(int status, bool is_last, Event& event) {
  event = {Event::kExit, 0, status};
  event.error_number = errno;
  if ((status == 0 && !is_last) || !is_first_process() || has_ended.test()) return false;
  const recorder::KeepErrno keep;
  const Phase phase = mpi_phase();
  event.was_in_mpi = phase == Phase::kRunning ? 1 : 0;
  event.was_after_mpi = phase == Phase::kAfter ? 1 : 0;
  if (own_record != nullptr) {
    own_record->status = status;
    own_record->was_in_mpi = event.was_in_mpi;
    own_record->was_after_mpi = event.was_after_mpi;
    own_record->has_exited = 1;
  }
  const bool is_outside_mpi = phase == Phase::kBefore || phase == Phase::kAfter;
  const bool has_failed =
      status != 0 && (is_outside_mpi || has_faulted() || event.error_number == ENOMEM ||
                      (phase == Phase::kNoMpi && is_rank() && has_group_library()));
  return ((phase == Phase::kRunning && is_last) || has_failed) && !has_ended.test_and_set();
}

// A return from main reaches exit inside libc, past our hook.
void after_main(int status, void* /*argument*/) {
  if (Event event; is_failing_exit(status, true, event)) MPIWHY_HOLD_HERE(event);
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

// Open MPI's signal handler also comes to opal_delay_abort.
bool is_first_mpi_error(int code, Event& event) {
  event = {Event::kMpiError, 0, code};
  event.error_number = errno;
  event.was_in_mpi = 1;
  return is_active() && !has_run_fatal_handler() && !has_ended.test_and_set();
}

bool is_fatal_message_of_mpich(std::string_view text) {
  constexpr std::size_t kMaxPrefix = 160;  // Cray puts a rank, a time and a host first.
  text.remove_suffix(text.size() - std::min(text.size(), kMaxPrefix));
  const auto has = [&](std::string_view words) { return text.find(words) != text.npos; };
  return (text.starts_with("Abort(") && has(") on node ")) || text.starts_with("MPICH ERROR [") ||
         has("Fatal error in MPI_") || has("Fatal error in PMPI_") ||
         text.starts_with("Attempting to use an MPI routine");
}

// A rank that cannot talk to its launcher starts as a singleton, and may finish without an error.
// The variables only raise the suspicion; the monitor asks the MPI library, in a replica.
[[gnu::noinline]] void ask_if_singleton() {
  if (is_finalizing.test_and_set() || !is_first_process()) return;
  const bool is_understood =
      find_next("ompi_mpi_comm_world") != nullptr ? started_by_pmix : started_by_pmi;
  if (Event event{Event::kMaybeSingleton}; is_rank() && !is_understood) MPIWHY_HOLD_HERE(event);
}

}  // namespace

// The MPICH family exports nothing on its way out. But it prints its error before it tells the
// launcher, who then kills all ranks at once. The monitor checks that the text is MPI's own.
void hold_if_mpich_gives_up(std::string_view text) {
  if (has_ended.test() || !is_fatal_message_of_mpich(text)) return;
  Event event{Event::kMpiError};
  event.error_number = errno;
  event.was_in_mpi = 1;
  const recorder::KeepErrno keep;
  if (mpi_phase() != Phase::kNoMpi && !was_ended_by_mpich.test_and_set()) MPIWHY_HOLD_HERE(event);
}

void hold_for_python_exception() {
  const recorder::KeepErrno keep;
  if (mpi_phase() == Phase::kRunning || !is_first_process() || has_ended.test_and_set()) return;
  Event event{Event::kExit, 0, EXIT_FAILURE};
  MPIWHY_HOLD_HERE(event);
}

void start_exit_hooks() {
  started_by_pmix = is_set("PMIX_RANK");
  started_by_pmi = is_set("PMI_RANK");
  next_open_mpi_abort.get();
  next_open_mpi_delay.get();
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
  if (Event event; is_failing_exit(status, false, event)) MPIWHY_HOLD_HERE(event);
  next_exit.get()(status);
  __builtin_unreachable();
}

MPIWHY_EXPORT void _exit(int status) {
  if (Event event; is_failing_exit(status, true, event)) MPIWHY_HOLD_HERE(event);
  next_exit_at_once.get()(status);
  __builtin_unreachable();
}

MPIWHY_EXPORT void _Exit(int status) noexcept { _exit(status); }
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

// Open MPI's fatal error handlers end here, with the error's code.
MPIWHY_EXPORT int ompi_mpi_abort(Word communicator, int code) {
  if (Event event; is_first_mpi_error(code, event)) MPIWHY_HOLD_HERE(event);
  return required("ompi_mpi_abort", next_open_mpi_abort.get())(communicator, code);
}

// A libmpi that is linked with -Bsymbolic, as Ubuntu's is, passes by that hook, but not by this.
MPIWHY_EXPORT void opal_delay_abort() {
  if (Event event; is_first_mpi_error(0, event)) MPIWHY_HOLD_HERE(event);
  required("opal_delay_abort", next_open_mpi_delay.get())();
}

MPIWHY_EXPORT void mpiwhy_hold_for_heap(Event::Kind kind) {
  if (Event event{kind}; is_active() && is_first_process()) MPIWHY_HOLD_HERE(event);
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
