#include "support/program.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/spawn.h"

namespace mpiwhy::test {
namespace {

constexpr int kDeadlineSeconds = 60;
constexpr int kCannotStart = 127;

std::chrono::seconds longest_wait() {
  const char* given = std::getenv("MPIWHY_TEST_SECONDS");
  return std::chrono::seconds(given != nullptr ? std::stoi(given) : kDeadlineSeconds);
}

[[noreturn]] void become(const Launch& launch) {
  setpgid(0, 0);
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = launch.dump_core ? core.rlim_max : 0;
  setrlimit(RLIMIT_CORE, &core);
  // Whoever started the tests may have been ignoring these.
  for (const int number : {SIGINT, SIGQUIT}) std::signal(number, SIG_DFL);
  for (char* entry : null_terminated(launch.environment)) {
    if (entry != nullptr) putenv(entry);
  }
  if ((launch.folder.empty() || chdir(launch.folder.c_str()) == 0) &&
      (!launch.user || setuid(*launch.user) == 0)) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Under Yama, only its ancestors could read it.
    execvp(launch.command.at(0).c_str(), null_terminated(launch.command).data());
  }
  std::perror(launch.command.at(0).c_str());
  _exit(kCannotStart);
}

std::string content_of(const Descriptor& file) {
  return read_whole_file(fmt::format("/proc/self/fd/{}", file.get())).value_or("");
}

Descriptor capture_file() {
  Descriptor file(memfd_create("captured", MFD_CLOEXEC));
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + longest_wait();
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw Error("gave up waiting for {}", what);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Program::Program(const Launch& launch) : output_(capture_file()), errors_(capture_file()) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe");
  const Descriptor theirs(ends[0]);
  input_ = Descriptor(ends[1]);
  pid_ = fork();
  if (pid_ < 0) throw Error("cannot fork");
  if (pid_ > 0) return;
  dup2(theirs.get(), STDIN_FILENO);
  dup2(output_.get(), STDOUT_FILENO);
  dup2(errors_.get(), STDERR_FILENO);
  become(launch);
}

Program::~Program() {
  if (!running_) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Program::type(const std::string& text) {
  if (write(input_.get(), text.data(), text.size()) < 0) throw Error("cannot type {}", text);
}

Outcome Program::so_far() const { return {0, content_of(output_), content_of(errors_)}; }

std::string Program::wait_for(const std::string& text) {
  wait_until(text, [&] {
    siginfo_t ended{};
    waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT);
    const std::string printed = so_far().both();
    if (printed.find(text) != std::string::npos) return true;
    if (ended.si_pid != 0) throw Error("it ended without printing '{}':\n{}", text, printed);
    return false;
  });
  return so_far().both();
}

Outcome Program::finish() {
  close_input();
  int status = 0;
  wait_until("a program to end", [&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
  running_ = false;
  Outcome outcome = so_far();
  outcome.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  if (outcome.status == kCannotStart) throw Error("cannot start {}", outcome.errors);
  return outcome;
}

}  // namespace mpiwhy::test
