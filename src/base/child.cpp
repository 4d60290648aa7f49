#include "base/child.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/spawn.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::microseconds kFirstPause(20);
constexpr std::chrono::milliseconds kMaxPause(200);

}  // namespace

Child::Child(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot start {}: {}", command.at(0), error_text(errno));
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  const auto pid = spawn(command, environment, {{{0, theirs.get()}}, ProcessGroup::kNew, true});
  if (!pid) throw Error("cannot start {}: {}", command.at(0), pid.reason());
  pid_ = *pid;
}

Child::~Child() {
  // If the debugger has reaped the child already, the pid may be another process's by now.
  if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  kill(pid_, SIGKILL);
  // A child that is stuck in a driver survives SIGKILL, and must not hold us up.
  for (auto pause = kFirstPause; pause < kMaxPause && waitpid(pid_, nullptr, WNOHANG) == 0;
       pause += pause / 4) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace mpiwhy
