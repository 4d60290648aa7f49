#include "job/run/run_job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/file.h"
#include "base/text.h"
#include "job/run/launch_line.h"
#include "job/run/signals.h"
#include "preload/heap/heap_records.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;

constexpr int kHungStatus = 124;
constexpr int kCannotRunStatus = 126;
constexpr int kNotFoundStatus = 127;
constexpr auto kMaxReadingTime = 10s;  // before a SIGTERM is passed on
constexpr auto kMaxReportTime = 120s;
constexpr std::array kPassedOn = {SIGHUP, SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2, SIGALRM,
                                  SIGURG, SIGXCPU, SIGTSTP, SIGCONT, SIGWINCH, SIGPWR};

void say(std::string_view text) {
  std::fputs(fmt::format("mpiwhy: {}\n", printable(text)).c_str(), stderr);
}

int execute(const LaunchLine& line) {
  const int error = line.execute();
  say(fmt::format("cannot start {}: {}", line.words.front(), error_text(error)));
  return error == ENOENT ? kNotFoundStatus : kCannotRunStatus;
}

std::string libraries_for(const RunRequest& request) {
  std::vector<std::string> paths = {installed_path(fmt::format("lib/{}", preload::kLibrary))};
  if (request.record) paths.push_back(installed_path("lib/libmpiwhy-recorder.so"));
  if (!request.heap_mode.empty())
    paths.push_back(installed_path(fmt::format("lib/{}", heap::kLibrary)));
  for (const std::string& path : paths) {
    if (access(path.c_str(), R_OK) != 0) throw Error("{} is missing", path);
    if (path.find_first_of(": ") != std::string::npos)
      throw Error("LD_PRELOAD cannot hold {}, for its space or colon", path);
  }
  return join(paths, ":");
}

// A forked helper, with a socket to us. Of the job's descriptors it keeps only standard error.
struct Helper {
  Helper(int kept, const std::function<void(int socket)>& work) {
    std::array<int, 2> ends = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    socket = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    pid = fork();
    if (pid != 0) return;
    for (const int number : numbered_entries("/proc/self/fd")) {
      if (number != theirs.get() && number != kept && number != STDERR_FILENO) close(number);
    }
    const Descriptor input(open("/dev/null", O_RDONLY));
    const Descriptor output(open("/dev/null", O_WRONLY));
    try {
      work(theirs.get());
    } catch (const std::exception& error) {
      say(fmt::format("internal error: {}", error.what()));
      _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
  }

  pid_t pid = -1;
  Descriptor socket;
};

// A terminal or a scheduler signals the whole process group, launcher included, and launchers take
// a second SIGINT or SIGTERM for an order to quit at once. So this helper stays in our group, and
// says whether it got the signal too.
void report_group_signals(int socket) {
  prctl(PR_SET_NAME, "bystander");
  close(STDERR_FILENO);
  for (int signal = 0; read(socket, &signal, sizeof signal) == sizeof signal;) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    const timespec moment{0, std::chrono::nanoseconds(50ms).count()};
    send_all(socket, bytes_of(sigtimedwait(&one, nullptr, &moment) == signal));
  }
}

class LauncherProxy {
 public:
  LauncherProxy(pid_t launcher, const Helper& supervisor, const Helper& group_probe,
                const RendezvousDirectory& rendezvous)
      : launcher_(launcher),
        supervisor_(supervisor),
        group_probe_(group_probe),
        rendezvous_(rendezvous),
        channel_(supervisor.socket.get()) {}

  // The launcher's wait status.
  int wait_for_launcher(const sigset_t& signals) {
    int status = 0;
    while (waitpid(launcher_, &status, WNOHANG) == 0) {
      siginfo_t info{};
      const int signal = sigwaitinfo(&signals, &info);
      if (signal == SIGCHLD) check_supervisor();
      if (signal > 0 && signal != SIGCHLD) pass_on(info);
    }
    return status;
  }

  // Returns whether the supervisor has ended the job.
  bool wait_for_report(int status) {
    channel_.send(run_verb::kEnded, std::to_string(status));
    while (take_message(kMaxReportTime)) continue;
    rendezvous_.remove();
    return was_hung_;
  }

 private:
  // Nothing if the supervisor has gone, or stays silent.
  std::optional<Message> take_message(std::chrono::seconds time) {
    // Second by second, so that a suspension does not use the time up.
    while (time > 0s && !channel_.has_message_within(1s)) --time;
    auto message = time > 0s ? channel_.receive() : std::nullopt;
    was_hung_ = was_hung_ || (message && message->verb == run_verb::kHung);
    return message;
  }

  void check_supervisor() {
    int status = 0;
    if (supervisor_.pid < 0 || waitpid(supervisor_.pid, &status, WNOHANG) != supervisor_.pid)
      return;
    say("the monitor has failed; the job goes on without it");
    rendezvous_.remove();
  }

  void pass_on(const siginfo_t& info) {
    const int signal = info.si_signo;
    const bool is_by_terminal =
        info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    const std::string from = is_by_terminal      ? " from the terminal"
                             : info.si_code <= 0 ? from_sender(info.si_pid)
                                                 : "";
    if (signal == SIGINT || signal == SIGQUIT || signal == SIGHUP)
      channel_.send(run_verb::kInterrupted,
                    fmt::format("The job got {}{}.", signal_name(signal), from));
    bool has_it = false;
    const int socket = group_probe_.socket.get();
    if (pollfd answer{socket, POLLIN, 0};
        send_all(socket, bytes_of(signal)) && poll(&answer, 1, 1000) == 1)
      recv(socket, &has_it, sizeof has_it, 0);
    has_it = has_it && getpgid(launcher_) == getpgrp();
    if (signal == SIGTERM && channel_.send(run_verb::kTerminating, from) && !has_it)
      take_message(kMaxReadingTime);
    if (!has_it) kill(launcher_, signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
  }

  pid_t launcher_;
  const Helper& supervisor_;
  const Helper& group_probe_;
  const RendezvousDirectory& rendezvous_;
  Channel channel_;
  bool was_hung_ = false;
};

int end_like(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(status), SIG_DFL);
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, WTERMSIG(status));
  raise(WTERMSIG(status));
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  return kSignalStatus + WTERMSIG(status);
}

}  // namespace

int run_job(const RunRequest& request, const Reporting& reporting) {
  RunSettings settings{"", request.hang_after, reporting.collect.inspect.use_replica,
                       request.heap_mode, reporting.collect.inspect.values.keeps_all};
  LaunchLine line{request.words};
  Descriptor listener;
  try {
    const std::string libraries = libraries_for(request);
    settings.folder = RendezvousDirectory::create().value_or("");
    if (settings.folder.empty()) throw Error("no folder has room for the monitors' files");
    listener = open_event_socket(settings.encode());
    line = monitored_launch(request.words, libraries, settings.encode());
  } catch (const Error& error) {
    if (!settings.folder.empty()) RendezvousDirectory(settings.folder).remove();
    say(fmt::format("{}; the job runs unmonitored", error.what()));
    return execute(line);
  }

  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int signal : kPassedOn) sigaddset(&signals, signal);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, &before);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const RendezvousDirectory rendezvous(settings.folder);
  const pid_t launcher = fork();
  if (launcher <= 0) {
    if (launcher < 0) rendezvous.remove();
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    _exit(execute(launcher == 0 ? line : LaunchLine{request.words}));
  }
  std::signal(SIGPIPE, SIG_IGN);
  const pid_t own_pid = getpid();
  const Helper group_probe(-1, report_group_signals);
  const Helper supervisor(listener.get(), [&](int socket) {
    setsid();
    shield_from_signals();
    supervise(std::move(listener), settings, {launcher, own_pid, socket, request.keep_going},
              reporting);
  });
  listener = Descriptor();

  LauncherProxy proxy(launcher, supervisor, group_probe, rendezvous);
  const int status = proxy.wait_for_launcher(signals);
  return proxy.wait_for_report(status) ? kHungStatus : end_like(status);
}

}  // namespace mpiwhy
