#include "target/thread_freezer.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <set>
#include <thread>

#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr auto kStopDeadline = std::chrono::seconds(2);
constexpr int kMostListings = 16;
constexpr int kEpollPwait2 = 441;  // Older headers lack its number.

// Calls that a stop makes fail with EINTR (signal(7)); socket calls only if they have a timeout.
constexpr std::array kInterruptedCalls = {
    SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2, SYS_rt_sigtimedwait, SYS_semop,   SYS_semtimedop,
    SYS_accept,     SYS_accept4,     SYS_connect,  SYS_recvfrom,        SYS_recvmsg, SYS_recvmmsg,
    SYS_sendto,     SYS_sendmsg,     SYS_sendmmsg, SYS_io_getevents};
constexpr std::array kInterruptedOnSockets = {SYS_read, SYS_readv, SYS_write, SYS_writev};

struct Sleep {
  int call = -1;
  Registers registers;
};

// "CALL ARGUMENT*6 SP PC", "-1 SP PC" outside a system call, or "running".
std::optional<Sleep> read_sleep(int pid, int tid) {
  const std::string line = procfs::read_task(pid, tid, "syscall").value_or("");
  const auto fields = split(line, " \n");
  if (fields.size() < 3) return std::nullopt;
  Sleep sleep;
  sleep.call = parse_int(fields[0]).value_or(-1);
  constexpr std::array kArguments = {kRdi, kRsi, kRdx, kR10, kR8, kR9};
  for (std::size_t i = 0; i < kArguments.size() && i + 3 < fields.size(); ++i) {
    sleep.registers[kArguments[i]] = parse_number(fields[i + 1], 16);
  }
  sleep.registers[kRsp] = parse_number(fields[fields.size() - 2], 16);
  sleep.registers[kRip] = parse_number(fields.back(), 16);
  return sleep;
}

bool would_be_disturbed(int tid, const Sleep& sleep) {
  if (contains(kInterruptedCalls, sleep.call)) return true;
  if (!contains(kInterruptedOnSockets, sleep.call)) return false;
  std::error_code ignored;
  return std::filesystem::is_socket(
      fmt::format("/proc/{}/fd/{}", tid, sleep.registers[kRdi].value_or(0)), ignored);
}

}  // namespace

ThreadFreezer::ThreadFreezer(int pid) : pid_(pid) {
  std::set<int> seen;
  for (int listing = 0; listing < kMostListings; ++listing) {
    const std::size_t before = seen.size();
    for (const int tid : procfs::list_threads(pid)) {
      if (seen.insert(tid).second) begin(tid);
    }
    if (seen.size() == before) break;
    wait_for_stops();
  }
  std::sort(threads_.begin(), threads_.end(), [&](const ThreadState& a, const ThreadState& b) {
    return std::pair(a.tid != pid, a.tid) < std::pair(b.tid != pid, b.tid);
  });
}

ThreadFreezer::~ThreadFreezer() {
  for (const auto& [tid, signal] : held_) {
    ptrace(PTRACE_DETACH, tid, nullptr, static_cast<long>(signal));
  }
}

void ThreadFreezer::begin(int tid) {
  const std::string status = procfs::read_task(pid_, tid, "status").value_or("");
  const std::string_view state = procfs::status_field(status, "State");
  if (state.empty() || state[0] == 'Z' || state[0] == 'X') return;
  const auto sleep = read_sleep(pid_, tid);
  if (sleep && (state[0] == 'D' || would_be_disturbed(tid, *sleep))) {
    record(tid, sleep->registers, std::nullopt);
  } else if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) == 0) {
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    stopping_.push_back(tid);
  } else if (const int error = errno; procfs::read_task(pid_, tid, "auxv").value_or("").empty()) {
    // It ended meanwhile, and has given up its memory.
  } else if (sleep) {
    record(tid, sleep->registers, std::nullopt);
  } else {
    warnings_.push_back(fmt::format("thread {} could not be stopped: {}", tid, error_text(error)));
  }
}

void ThreadFreezer::wait_for_stops() {
  const auto deadline = std::chrono::steady_clock::now() + kStopDeadline;
  while (true) {
    std::erase_if(stopping_, [&](int tid) {
      int status = 0;
      const pid_t result = waitpid(tid, &status, __WALL | WNOHANG);
      if (result == tid && WIFSTOPPED(status)) record_stop(tid, status);
      return result != 0;
    });
    if (stopping_.empty() || std::chrono::steady_clock::now() > deadline) break;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  for (const int tid : std::exchange(stopping_, {})) {
    held_[tid] = 0;  // It may yet stop. If it does so too late for this, our exit lets it go.
    if (const auto sleep = read_sleep(pid_, tid)) {
      record(tid, sleep->registers, std::nullopt);
    } else {
      warnings_.push_back(fmt::format("thread {} did not stop in time", tid));
    }
  }
}

void ThreadFreezer::record_stop(int tid, int wait_status) {
  // Without an event, a signal on its way to the thread stopped it first. That must not be lost.
  const bool is_event = (static_cast<unsigned>(wait_status) >> 16U) != 0;
  held_[tid] = is_event ? 0 : WSTOPSIG(wait_status);
  user_regs_struct user{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &user) == 0) {
    record(tid, registers_from(user), Address(user.fs_base));
  }
}

void ThreadFreezer::record(int tid, const Registers& registers,
                           std::optional<Address> thread_pointer) {
  threads_.push_back({tid, procfs::thread_name(pid_, tid), registers, thread_pointer, {}});
}

}  // namespace mpiwhy
