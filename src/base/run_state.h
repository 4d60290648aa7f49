// What, if anything, keeps a whole process from running.
#pragma once

#include <cstdint>

namespace mpiwhy {

enum class RunState : std::uint8_t {
  kFree,
  kStopped,          // by SIGSTOP or the like
  kHeld,             // by the debugger that we run in
  kTraced,           // by another debugger, which may or may not be letting it run
  kUninterruptible,  // its main thread sleeps in the kernel, most often on a file system
};

constexpr bool is_under_debugger(RunState state) {
  return state == RunState::kHeld || state == RunState::kTraced;
}

}  // namespace mpiwhy
