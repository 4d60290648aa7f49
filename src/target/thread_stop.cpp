#include "target/thread_stop.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr auto kStopDeadline = std::chrono::seconds(2);
constexpr int kEpollPwait2 = 441;  // Older headers lack its number.

// Calls that a stop makes fail with EINTR (signal(7)), or return with part of their work done.
constexpr std::array kInterruptedCalls = {
    SYS_epoll_wait,   SYS_epoll_pwait, kEpollPwait2, SYS_rt_sigtimedwait, SYS_semop,
    SYS_semtimedop,   SYS_accept,      SYS_accept4,  SYS_connect,         SYS_recvfrom,
    SYS_recvmsg,      SYS_recvmmsg,    SYS_sendto,   SYS_sendmsg,         SYS_sendmmsg,
    SYS_io_getevents, SYS_write,       SYS_writev,   SYS_sendfile,        SYS_splice};
constexpr std::array kInterruptedOnSockets = {SYS_read, SYS_readv};

void copy_and_let_go(int tid, int wait_status, const std::function<void(ThreadState)>& copy) {
  user_regs_struct user{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &user) == 0) copy(thread_from(tid, user));
  // Without an event, a signal on its way to the thread stopped it first. That must not be lost.
  const bool is_event = (static_cast<unsigned>(wait_status) >> 16U) != 0;
  ptrace(PTRACE_DETACH, tid, nullptr, static_cast<long>(is_event ? 0 : WSTOPSIG(wait_status)));
}

}  // namespace

bool would_be_disturbed(int tid, const procfs::Sleep& sleep) {
  if (contains(kInterruptedCalls, sleep.system_call)) return true;
  return contains(kInterruptedOnSockets, sleep.system_call) &&
         procfs::open_file(tid, sleep.registers[kRdi].value_or(0))
             .value_or("")
             .starts_with("socket:");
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
