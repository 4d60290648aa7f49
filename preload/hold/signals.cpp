// Holds a process just before a signal kills it.
//
// The kernel has mpiwhy_signal_entry in place of both the default action and the program's
// handlers, and the program is shown only its own handlers. The entry runs on an alternate stack,
// since a stack overflow leaves no other. It jumps to the program's handler, on the stack that the
// handler would have had. To choose that stack, the entry also replaces the handler of any other
// signal that asks for SA_ONSTACK.
#include "preload/hold/signals.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "preload/arch/host.h"
#include "preload/common/guards.h"
#include "preload/hold/alternate_stack.h"
#include "preload/hold/libraries.h"
#include "preload/hold/monitor_client.h"

// It jumps to the handler, so the handler's own backtrace shows no frame of ours.
extern "C" void mpiwhy_signal_entry(int);

namespace mpiwhy::preload {
namespace {

using Action = struct sigaction;
using Word = std::uintptr_t;

constexpr std::array kIntercepted = {SIGSEGV, SIGBUS,  SIGABRT, SIGFPE,  SIGILL,
                                     SIGSYS,  SIGXCPU, SIGXFSZ, SIGTERM, host::kTrapSignal};
constexpr unsigned kOurFlags = SA_ONSTACK | SA_SIGINFO;
constexpr unsigned kChangedFlags = kOurFlags | SA_RESETHAND;
constexpr Word kFrameAlignment = 64;
constexpr Word kPageSize = 4096;

struct Wanted {
  std::atomic<sighandler_t> handler;
  std::atomic<unsigned> flags;
  std::atomic<bool> is_fatal;
};

constinit std::array<Wanted, NSIG> wanted{};
// The owner of `wanted`: a vfork child shares the table, and must not write.
constinit pid_t owner = 0;
constinit Next<int(int, const Action*, Action*)> next_sigaction("sigaction");
constinit thread_local Event last_fault;
constinit thread_local bool was_held = false;

// These libraries' handlers print a backtrace and never recover. With a damaged heap or no memory
// left they often fault themselves, which kills at once. So the process is held before they run.
bool only_prints(sighandler_t handler) {
  static constexpr auto kLibraries = std::to_array<std::string_view>(
      {"libucs.", "libopen-pal", "libmpi.", "libmpich", "libgfortran", "libinfinipath", "libpsm"});
  return handler != SIG_DFL && is_first_process() &&
         is_in_library(reinterpret_cast<void*>(handler), kLibraries);
}

bool is_intercepted(int signal) {
  return std::find(kIntercepted.begin(), kIntercepted.end(), signal) != kIntercepted.end();
}

void intercept(int signal) {
  const recorder::KeepErrno keep;
  Action action{};
  if (getpid() != owner || next_sigaction.get()(signal, nullptr, &action) != 0 ||
      action.sa_handler == SIG_IGN || action.sa_handler == mpiwhy_signal_entry)
    return;
  if (!is_intercepted(signal) &&
      (action.sa_handler == SIG_DFL || (action.sa_flags & SA_ONSTACK) == 0))
    return;
  wanted[signal].handler = action.sa_handler;
  wanted[signal].flags = action.sa_flags & kChangedFlags;
  if (is_intercepted(signal)) {
    wanted[signal].is_fatal = signal != SIGTERM && only_prints(action.sa_handler);
    action.sa_flags = static_cast<int>((action.sa_flags & ~kChangedFlags) | kOurFlags);
  }
  action.sa_handler = mpiwhy_signal_entry;
  next_sigaction.get()(signal, &action, nullptr);
}

using SetHandler = Next<sighandler_t(int, sighandler_t)>;
constinit SetHandler next_signal("signal");
constinit SetHandler next_sysv_signal("__sysv_signal");
constinit SetHandler next_sigset("sigset");

sighandler_t set_handler(SetHandler& next, int signal, sighandler_t handler) {
  sighandler_t old = next.get()(signal, handler);
  if (old == mpiwhy_signal_entry) old = wanted[signal].handler;
  if (is_intercepted(signal)) intercept(signal);
  return old;
}

void describe(const siginfo_t& info, const ucontext_t& context, Event& event) {
  event.kind = Event::kSignal;
  event.signal = info.si_signo;
  event.code = info.si_code;
  event.detail = reinterpret_cast<Word>(info.si_addr);
  event.error_number = errno;
  host::copy_registers(context, event.registers);
  host::copy_float_registers(context, event.float_registers);
}

// The signal is queued again as it came, so it kills at the same instruction, with the same core.
void hold_and_die(siginfo_t& info, const ucontext_t& context) {
  Event event;
  describe(info, context, event);
  if (last_fault.signal == event.signal && event.code <= 0) {  // A handler has raised it again.
    event.error_number = last_fault.error_number;
    if (last_fault.registers[host::kProgramCounter] == event.registers[host::kProgramCounter] &&
        last_fault.registers[host::kStackPointer] == event.registers[host::kStackPointer]) {
      event = last_fault;
      event.was_caught = 1;
    }
  }
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  if (!was_held && (info.si_signo != SIGTERM || is_first_process())) hold(event);
  const Action fatal{};
  next_sigaction.get()(info.si_signo, &fatal, nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), info.si_signo, &info) != 0)
    raise(info.si_signo);
}

// So the monitor can notice a handler that never ends.
void note_fault(int signal, Word frame) {
  ProcessRecord::Fault& fault = own_record->fault;
  fault = {fault.count + 1, signal, static_cast<int>(syscall(SYS_gettid)), frame};
}

// The kernel says EFAULT where a write of our own would fault.
bool can_write(Word start, Word end) {
  const auto probe = [](Word at) { return syscall(SYS_rt_sigpending, at, sizeof(Word)) == 0; };
  for (Word at = end - sizeof(Word); at > start; at -= std::min(at - start, kPageSize)) {
    if (!probe(at)) return false;
  }
  return probe(start);
}

template <typename T>
T* moved(T* pointer, Word distance) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(pointer) +
                              static_cast<std::ptrdiff_t>(distance));
}

}  // namespace

// mpiwhy_signal_entry loads these fields into the handler's registers.
struct Jump {
  sighandler_t handler;
  char* frame;
  Word signal;
  siginfo_t* info;
  ucontext_t* context;
};

extern "C" void mpiwhy_on_signal(int signal, siginfo_t* info, ucontext_t* context, char* frame,
                                 Jump* jump) {
  const recorder::KeepErrno keep;
  *jump = {wanted[signal].handler, frame, static_cast<Word>(signal), info, context};
  if (jump->handler == SIG_DFL) return hold_and_die(*info, *context);
  const unsigned flags = wanted[signal].flags;
  if (is_intercepted(signal) && signal != SIGTERM) describe(*info, *context, last_fault);
  if (wanted[signal].is_fatal && !std::exchange(was_held, true)) hold(last_fault);
  if (is_intercepted(signal) && (flags & SA_RESETHAND) != 0) wanted[signal].handler = SIG_DFL;

  const Word bottom = reinterpret_cast<Word>(context->uc_stack.ss_sp);
  const Word top = bottom + context->uc_stack.ss_size;
  const Word start = reinterpret_cast<Word>(frame);
  const Word interrupted = host::stack_pointer_in(*context);
  const bool has_switched =
      start > bottom && start < top && !(interrupted > bottom && interrupted <= top);
  // Go asks the kernel itself for the alternate stack, and so takes ours for its own. Its handlers
  // would not fit on a goroutine's stack.
  const bool stays = (flags & SA_ONSTACK) != 0 &&
                     !(is_our_stack(context->uc_stack) && is_on_thread_stack(interrupted));
  const bool is_fault = is_intercepted(signal) && signal != SIGTERM && own_record != nullptr;
  if (is_fault) note_fault(signal, has_switched && !stays ? interrupted : start);
  if (!has_switched || stays) return;

  const Word distance = (interrupted - host::kRedZone - top) & ~(kFrameAlignment - 1);
  if (can_write(start + distance, top + distance)) {
    std::memcpy(moved(frame, distance), frame, top - start);
    *jump = {jump->handler, moved(frame, distance), jump->signal, moved(info, distance),
             moved(context, distance)};
    host::move_inner_pointers(*jump->context, static_cast<std::ptrdiff_t>(distance));
  } else if (signal == SIGSEGV) {
    // The kernel could not have run that handler either.
    errno = last_fault.error_number;
    jump->handler = nullptr;
    hold_and_die(*info, *context);
  }
}

bool has_run_fatal_handler() { return was_held; }

bool has_faulted() { return last_fault.signal != 0 && !was_held; }

void start_signals() {
  for (SetHandler* each : {&next_signal, &next_sysv_signal, &next_sigset}) each->get();
  owner = getpid();
  pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
  for (int signal = 1; signal < NSIG; ++signal) intercept(signal);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
MPIWHY_EXPORT int sigaction(int signal, const Action* action, Action* old) noexcept {
  const bool is_needed =
      action != nullptr && (is_intercepted(signal) || (action->sa_flags & SA_ONSTACK) != 0);
  const int result = next_sigaction.get()(signal, action, old);
  if (result != 0) return result;
  if (old != nullptr && old->sa_handler == mpiwhy_signal_entry) {
    old->sa_handler = wanted[signal].handler;
    old->sa_flags = static_cast<int>((old->sa_flags & ~kChangedFlags) | wanted[signal].flags);
  }
  if (is_needed) intercept(signal);
  return 0;
}

MPIWHY_EXPORT sighandler_t signal(int signal, sighandler_t handler) noexcept {
  return set_handler(next_signal, signal, handler);
}

// What signal() means in a program that is compiled as strict ISO C.
MPIWHY_EXPORT sighandler_t __sysv_signal(int signal, sighandler_t handler) noexcept {
  return set_handler(next_sysv_signal, signal, handler);
}

MPIWHY_EXPORT sighandler_t sigset(int signal, sighandler_t handler) noexcept {
  return set_handler(next_sigset, signal, handler);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)

}  // namespace mpiwhy::preload
