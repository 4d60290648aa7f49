#include "preload/hold/monitor_client.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>

#include "known/launchers.h"
#include "preload/arch/host.h"
#include "preload/common/guards.h"
#include "preload/hold/apptainer.h"
#include "preload/hold/descriptor_passing.h"
#include "preload/hold/kept_variables.h"
#include "preload/hold/library_files.h"

namespace mpiwhy::preload {
namespace {

constexpr int kMaxHoldSeconds = 60;
constexpr int kMaxRegistrationSeconds = 2;
constexpr int kMaxAnswerSeconds = 15;  // The monitor may be starting, or reading a job.

constinit std::optional<SocketName> socket_name;
constinit pid_t first_pid = 0;
constinit bool has_met_monitor = false;
constinit pid_t yama_reader = 0;

// The program may define a getenv of its own that is not ready yet, as bash does.
const char* value_of(std::string_view name) {
  return name.empty() ? nullptr : value_in(environ, name);
}

bool was_ever_set(std::string_view name) { return launcher_value(name) != nullptr; }

const char* entry_of(std::string_view name) {
  const char* value = launcher_value(name);
  return value != nullptr ? value - name.size() - 1 : nullptr;
}

// Any user can bind an abstract socket name, so the peer must have our uid.
int connect_to_monitor(int seconds, pid_t* listener = nullptr) {
  const int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (link < 0) return -1;
  // Until a monitor has answered once, the listener may be a stranger who only keeps us waiting.
  const timeval to_connect{has_met_monitor ? seconds : kMaxRegistrationSeconds, 0};
  const timeval to_answer{seconds, 0};
  setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &to_connect, sizeof to_connect);
  setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &to_answer, sizeof to_answer);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (connect(link, socket_name->get(), socket_name->size) == 0 &&
      getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid()) {
    if (listener != nullptr) *listener = peer.pid;
    return link;
  }
  close(link);
  errno = ECONNREFUSED;
  return -1;
}

// Raw system calls run none of the program's fork handlers. The middle child ends without a
// SIGCHLD, and leaves the monitor an orphan, so the program sees no child of ours.
void spawn_monitor(int listener, const char* run) {
  const std::string_view library = recorder::place_of(&first_pid).path;
  std::array<char, PATH_MAX> program{};
  std::snprintf(program.data(), program.size(), "%.*s/../bin/mpiwhy",
                static_cast<int>(library.rfind('/')), library.data());
  const std::array<const char*, 4> arguments = {program.data(), kMonitorOption, run, nullptr};
  std::array<const char*, 3> environment = {entry_of(scheduler_node_variable(was_ever_set)),
                                            entry_of("LD_LIBRARY_PATH")};
  if (environment[0] == nullptr) std::swap(environment[0], environment[1]);
  const long middle = syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (middle == 0) {
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0 && dup2(listener, STDIN_FILENO) == 0) {
      setsid();
      close(STDOUT_FILENO);
      close(STDERR_FILENO);
      syscall(SYS_execve, program.data(), arguments.data(), environment.data());
    }
    syscall(SYS_exit_group, 0);
  }
  if (middle > 0) waitpid(static_cast<pid_t>(middle), nullptr, __WCLONE);
}

// The first rank on a node to bind the socket name starts the monitor.
void start_monitor(const char* run) {
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (listener < 0) return;
  if (bind(listener, socket_name->get(), socket_name->size) == 0 &&
      listen(listener, SOMAXCONN) == 0) {
    spawn_monitor(listener, run);
  } else {
    poll(nullptr, 0, 1);  // The rank that has bound the name is about to listen.
  }
  close(listener);
}

// Returns its descriptor, or -1. A file that grows past ulimit -f would raise SIGXFSZ.
int create_record() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(ProcessRecord)) return -1;
  const int file = static_cast<int>(syscall(SYS_memfd_create, kRecordName.data(), MFD_CLOEXEC));
  if (file < 0) return -1;
  void* memory =
      ftruncate(file, sizeof(ProcessRecord)) == 0
          ? mmap(nullptr, sizeof(ProcessRecord), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
          : MAP_FAILED;
  if (memory == MAP_FAILED) {
    close(file);
    return -1;
  }
  own_record = static_cast<ProcessRecord*>(memory);
  std::string_view(program_invocation_short_name)
      .copy(own_record->program.data(), own_record->program.size() - 1);
  own_record->links_mpi = recorder::find_next("PMPI_Init") != nullptr ? 1 : 0;
  // A child may send its output anywhere, as a shell's does.
  pthread_atfork(nullptr, nullptr, [] { own_record = nullptr; });
  return file;
}

void send_registration(int link) {
  Event registration;
  registration.starts_container = is_apptainer() ? 1 : 0;
  registration.container = is_apptainer() ? getpid() : container_starter();
  const int file = create_record();
  // The kernel limits the descriptors that a user may have in flight.
  if (file < 0 || !send_with_descriptor(link, &registration, sizeof registration, file))
    send(link, &registration, sizeof registration, MSG_NOSIGNAL);
  if (file >= 0) close(file);
}

void register_with_monitor(const char* run) {
  pid_t listener = 0;
  const int seconds = is_rank() ? kMaxAnswerSeconds : kMaxRegistrationSeconds;
  int link = connect_to_monitor(seconds, &listener);
  if (link < 0 && is_rank() && are_library_paths_ours()) {
    start_monitor(run);
    link = connect_to_monitor(seconds, &listener);
  }
  if (link < 0) return;
  has_met_monitor = true;
  send_registration(link);
  // Under Yama, only an ancestor may read a process, unless the process names another reader. From
  // inside a pid namespace the monitor has no number.
  pid_t monitor = 0;
  if (listener != 0 && access("/proc/sys/kernel/yama", F_OK) == 0 &&
      recv(link, &monitor, sizeof monitor, 0) == sizeof monitor) {
    yama_reader = monitor;
    prctl(PR_SET_PTRACER, monitor);
  }
  // Apptainer soon overwrites its environment, in which the monitor is to find its rank.
  while (is_apptainer() && recv(link, &monitor, sizeof monitor, 0) > 0) continue;
  close(link);
}

// False, with errno set, if the monitor cannot be reached.
bool wait_to_be_read(const Event& event) {
  const int link = connect_to_monitor(kMaxHoldSeconds);
  if (link < 0) return false;
  send(link, &event, sizeof event, MSG_NOSIGNAL);
  // The program's alternate stack may be small.
  std::array<char, 256> text;
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = recv(link, text.data(), text.size(), 0);
    if (count > 0 && syscall(SYS_write, STDERR_FILENO, text.data(), count) < 0) break;
  }
  close(link);
  return true;
}

// For a process that has no free descriptor: the child closes one in its own copy of the table.
[[noreturn]] void wait_as_child(const Event* event) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(STDIN_FILENO);
  wait_to_be_read(*event);
  syscall(SYS_exit_group, 0);
  __builtin_unreachable();
}

// The child shares our memory, since a copy of it may be more than the node has. It is not started
// by glibc's clone(), which before 2.25 would overwrite this thread's id.
void wait_through_child(Event& event) {
  constexpr std::size_t kStackSize = 64 * 1024;
  void* stack = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return;
  event.is_of_parent = 1;
  const long child =
      host::start_child<Event>(static_cast<char*>(stack) + kStackSize, wait_as_child, &event);
  if (child > 0) waitpid(static_cast<pid_t>(child), nullptr, __WCLONE);
  munmap(stack, kStackSize);
}

[[gnu::constructor]] void start(int /*count*/, Strings arguments) {
  static constinit bool has_started = false;
  if (std::exchange(has_started, true)) return;
  const recorder::KeepErrno keep;
  recorder::note_modules_at_start();
  recorder::clear_weak_references();
  start_exec_hooks();
  start_kill_hooks();
  keep_our_variables();
  const char* run = kept_value(kVariable);
  if (run == nullptr) return;
  const char* node = launcher_value(scheduler_node_variable(was_ever_set));
  socket_name.emplace(run, node != nullptr ? node : "");
  // Under musl the hooks only pass each call on, and the monitor names the rank as not monitored.
  if (!recorder::has_glibc()) return;
  first_pid = getpid();
  register_with_monitor(run);
  if (is_apptainer()) restart_apptainer(arguments);
  start_alternate_stacks();
  start_signals();
  start_exit_hooks();
  start_output_hooks();
  start_call_hooks();
}

}  // namespace

MPIWHY_EXPORT void mpiwhy_start_watching(Strings arguments) { start(0, arguments); }

constinit ProcessRecord* own_record = nullptr;

bool is_active() { return first_pid != 0; }

bool is_set(std::string_view name) { return value_of(name) != nullptr; }

bool is_rank() {
  return find_launcher([](const Launcher& row) {
           const RankVariables& names = row.variables;
           return was_ever_set(names.rank) &&
                  (names.required.empty() || was_ever_set(names.required));
         }) != nullptr;
}

bool is_first_process() { return getpid() == first_pid; }

int ask_monitor_for_library(int index) {
  const int link = socket_name ? connect_to_monitor(kMaxAnswerSeconds) : -1;
  if (link < 0) return -1;
  const Event request{Event::kNeedsLibrary, 0, index};
  send(link, &request, sizeof request, MSG_NOSIGNAL);
  const int file = receive_descriptor(link);
  close(link);
  return file;
}

void hold(Event& event) {
  const recorder::KeepErrno keep;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  note_unflushed_output();
  // A forked child does not inherit the leave.
  if (yama_reader != 0 && !is_first_process()) prctl(PR_SET_PTRACER, yama_reader);
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  event.time = static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
  event.tid = static_cast<int>(syscall(SYS_gettid));
  event.thread_pointer = reinterpret_cast<std::uint64_t>(__builtin_thread_pointer());
  if (!wait_to_be_read(event) && errno == EMFILE) wait_through_child(event);
  pthread_setcancelstate(cancel_state, nullptr);
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace mpiwhy::preload
