// Scope guards for the preloaded libraries.
#pragma once

#include <sched.h>

#include <atomic>
#include <cerrno>

namespace mpiwhy::recorder {

// The recorder's spin lock. It is never held during a call of the driver, MPI or the loader.
class Lock {
 public:
  Lock() {
    while (locked.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { release(); }

  // For a forked child, where the thread that held the lock no longer exists.
  static void release() { locked.clear(std::memory_order_release); }

 private:
  static inline constinit std::atomic_flag locked;
};

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace mpiwhy::recorder
