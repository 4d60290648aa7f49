#include "base/child.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::microseconds kFirstPause(20);
constexpr std::chrono::milliseconds kLongestPause(200);

// A debugger holds descriptors that are not marked close-on-exec.
void close_all_but_first(posix_spawn_file_actions_t& actions) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int number = parse_int(entry.path().filename().native()).value_or(0);
    if (number > 0) posix_spawn_file_actions_addclose(&actions, number);
  }
}

}  // namespace

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Child::Child(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot start {}: {}", command.at(0), error_text(errno));
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), 0);
  close_all_but_first(actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawn(&pid_, command.at(0).c_str(), &actions, &attributes,
                  null_terminated(command).data(), null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error("cannot start {}: {}", command.at(0), error_text(error));
}

Child::~Child() {
  // If the host has reaped it already, the pid may be someone else's by now.
  if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  kill(pid_, SIGKILL);
  // One that is stuck in a driver does not die even so, and must not hold us up.
  for (auto pause = kFirstPause; pause < kLongestPause && waitpid(pid_, nullptr, WNOHANG) == 0;
       pause += pause / 4) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace mpiwhy
