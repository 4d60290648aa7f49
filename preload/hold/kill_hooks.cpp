// Notes the ranks that a launcher kills. Hydra does so as soon as a dying rank's socket closes, and
// its victims may be gone before that rank is. So the order of their ends does not tell them apart.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "known/launchers.h"
#include "preload/common/guards.h"
#include "preload/hold/monitor_client.h"

namespace mpiwhy::preload {
namespace {

constinit Next<int(pid_t, int)> next_kill("kill");
constinit Next<int(pid_t, int)> next_killpg("killpg");

// A dying process gives up its memory before it closes any file.
bool has_memory(pid_t pid) {
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/statm", pid);
  const int file = open(path.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  char first_digit = '0';
  const bool has_some = read(file, &first_digit, 1) == 1 && first_digit != '0';
  close(file);
  return has_some;
}

void note_kill(pid_t pid, int signal) {
  if (signal != SIGKILL || own_record == nullptr || !is_launcher(own_record->program.data()))
    return;
  const recorder::KeepErrno keep;
  if (has_memory(pid))
    own_record->killed[own_record->kill_count++ % own_record->killed.size()] = pid;
}

}  // namespace

void start_kill_hooks() {
  next_kill.get();
  next_killpg.get();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
MPIWHY_EXPORT int kill(pid_t pid, int signal) noexcept {
  note_kill(std::abs(pid), signal);
  return next_kill.get()(pid, signal);
}

MPIWHY_EXPORT int killpg(pid_t group, int signal) noexcept {
  note_kill(group, signal);
  return next_killpg.get()(group, signal);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace mpiwhy::preload
