#include "snapshot/thread.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {

bool Thread::sleeps() const {
  constexpr std::array kSleeps = {"nanosleep", "clock_nanosleep", "pause", "restart_syscall"};
  return wait && contains(kSleeps, wait->system_call);
}

bool Thread::waits_for_file() const {
  if (!wait || !wait->file) return false;
  const std::string& path = *wait->file;
  return path.starts_with('/') && !path.starts_with("/proc/") && !path.starts_with("/sys/") &&
         (!path.starts_with("/dev/") || path.starts_with("/dev/shm/"));
}

}  // namespace mpiwhy
