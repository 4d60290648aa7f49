#include "job/run/signals.h"

#include <fmt/core.h>

#include <atomic>
#include <csignal>

#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr int kNoSignal = -1;
std::atomic<int> terminated_by = kNoSignal;

}  // namespace

void shield_from_signals() {
  for (const int signal :
       {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2, SIGALRM, SIGXFSZ, SIGTSTP, SIGTTOU})
    std::signal(signal, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  struct sigaction note {};
  note.sa_flags = SA_SIGINFO | SA_RESTART;
  note.sa_sigaction = [](int /*signal*/, siginfo_t* info, void* /*context*/) {
    terminated_by = info->si_code <= 0 ? info->si_pid : 0;
  };
  sigaction(SIGTERM, &note, nullptr);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

std::optional<int> take_termination_signal() {
  const int sender = terminated_by.exchange(kNoSignal);
  return sender != kNoSignal ? std::optional(sender) : std::nullopt;
}

std::string from_sender(int pid) {
  if (pid <= 0) return "";
  const auto status = procfs::status(pid, pid);
  return fmt::format(" from pid {}{}", pid, status ? " (" + printable(status->name) + ")" : "");
}

}  // namespace mpiwhy
