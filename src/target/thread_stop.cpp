#include "target/thread_stop.h"

#include <elf.h>
#include <seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

#include "arch/host_ptrace.h"
#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr auto kStopDeadline = std::chrono::seconds(2);

// Older headers lack these numbers. SCMP_SYS is for calls that only some architectures have.
constexpr int kIoUringEnter = 426;
constexpr int kEpollPwait2 = 441;
constexpr int kFutexWaitv = 449;

// The kernel restarts these after a stop, and their timeouts run on. Any other call may fail with
// EINTR or return with part of its work done, at the choice of a driver or a file system.
constexpr std::array kRestartedCalls = {
    SYS_futex,           kFutexWaitv,      SYS_nanosleep,     SYS_clock_nanosleep, SCMP_SYS(poll),
    SYS_ppoll,           SCMP_SYS(select), SYS_pselect6,      SCMP_SYS(pause),     SYS_wait4,
    SYS_waitid,          SYS_flock,        SYS_fcntl,         SYS_msgrcv,          SYS_msgsnd,
    SYS_mq_timedreceive, SYS_mq_timedsend, SYS_rt_sigsuspend, SYS_restart_syscall, SYS_sched_yield};
// It also restarts a read from these kinds of file.
constexpr auto kRestartedReads = std::to_array<std::string_view>(
    {"pipe:", "anon_inode:[eventfd]", "anon_inode:[timerfd]", "anon_inode:[signalfd]"});

// A stop makes these fail with EINTR (signal(7)), and then they have done nothing.
constexpr std::array kRepeatableCalls = {SCMP_SYS(epoll_wait),
                                         SYS_epoll_pwait,
                                         kEpollPwait2,
                                         SYS_rt_sigtimedwait,
                                         SYS_semop,
                                         SYS_semtimedop,
                                         SYS_accept,
                                         SYS_accept4,
                                         SYS_connect,
                                         SYS_recvfrom,
                                         SYS_recvmsg,
                                         SYS_recvmmsg,
                                         SYS_sendto,
                                         SYS_sendmsg,
                                         SYS_sendmmsg,
                                         SYS_read,
                                         SYS_readv,
                                         SYS_write,
                                         SYS_writev,
                                         SYS_io_getevents,
                                         SCMP_SYS(io_pgetevents),
                                         kIoUringEnter};

// A running thread may enter such a call just before our stop arrives.
void undo_interruption(int tid, RegisterSet& set) {
  const Architecture& host = host_architecture();
  const auto number = host.rewinds_system_calls
                          ? static_cast<int>(*set.registers[host.system_call_number])
                          : set.system_call;
  if (static_cast<std::int64_t>(*set.registers[host.result]) == -EINTR &&
      contains(kRepeatableCalls, number))
    repeat_interrupted_call(tid, set);
}

std::vector<std::uint64_t> float_registers_of(int tid) {
  std::array<char, 1024> saved;
  iovec place{saved.data(), saved.size()};
  if (ptrace(PTRACE_GETREGSET, tid, NT_FPREGSET, &place) != 0) return {};
  return host_architecture().parse_float_registers(saved);
}

void copy_and_let_go(int tid, int wait_status, const std::function<void(ThreadState)>& copy) {
  // Without an event, a signal on its way to the thread stopped it first. That must not be lost.
  const bool is_event = (static_cast<unsigned>(wait_status) >> 16U) != 0;
  if (auto set = read_stopped_thread(tid)) {
    if (is_event && WSTOPSIG(wait_status) == SIGTRAP) undo_interruption(tid, *set);
    ThreadState thread = thread_from(tid, *set);
    thread.float_registers = float_registers_of(tid);
    copy(std::move(thread));
  }
  ptrace(PTRACE_DETACH, tid, nullptr, static_cast<long>(is_event ? 0 : WSTOPSIG(wait_status)));
}

}  // namespace

bool would_be_disturbed(int tid, const procfs::Sleep& sleep) {
  if (!sleep.system_call || contains(kRestartedCalls, sleep.system_call)) return false;
  if (!contains(std::array{SYS_read, SYS_readv}, sleep.system_call)) return true;
  const std::string file = procfs::open_file(tid, sleep.first_argument().value_or(0)).value_or("");
  return !any_of(kRestartedReads, [&](std::string_view start) { return file.starts_with(start); });
}

std::map<int, int> stop_briefly(const std::vector<int>& tids,
                                const std::function<void(ThreadState)>& copy) {
  std::map<int, int> failed;
  std::vector<int> stopping;
  for (const int tid : tids) {
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) {
      failed[tid] = errno;
      continue;
    }
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    stopping.push_back(tid);
  }
  const auto deadline = std::chrono::steady_clock::now() + kStopDeadline;
  while (true) {
    std::erase_if(stopping, [&](int tid) {
      int status = 0;
      const pid_t result = waitpid(tid, &status, __WALL | WNOHANG);
      if (result == tid && WIFSTOPPED(status)) copy_and_let_go(tid, status, copy);
      return result != 0;
    });
    if (stopping.empty() || std::chrono::steady_clock::now() > deadline) break;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  // If one of these stops after all, the kernel lets it go when the thread that seized it ends.
  for (const int tid : stopping) failed[tid] = ETIMEDOUT;
  return failed;
}

}  // namespace mpiwhy
