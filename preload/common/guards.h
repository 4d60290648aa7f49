// What the recorder holds while it does its slower work.
#pragma once

#include <sched.h>

#include <atomic>
#include <cerrno>

namespace mpiwhy::recorder {

// It is never held over a call of the driver, of MPI or of the loader.
class Lock {
 public:
  Lock() {
    while (locked.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { release(); }

  // In a forked child, its holder is gone.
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
