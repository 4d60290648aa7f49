// Holds a process's threads still for as long as this object lives, and reads their registers.
//
// Only PTRACE_SEIZE and PTRACE_INTERRUPT are used. They send no signal, so if we are killed the
// kernel lets every thread go on as it was, and a stopped process stays stopped.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "target/target.h"

namespace mpiwhy {

class ThreadFreezer {
 public:
  explicit ThreadFreezer(int pid);
  ThreadFreezer(const ThreadFreezer&) = delete;
  ThreadFreezer& operator=(const ThreadFreezer&) = delete;
  ~ThreadFreezer();

  const std::vector<ThreadState>& threads() const { return threads_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void begin(int tid);
  void wait_for_stops();
  void record_stop(int tid, int wait_status);
  void record(int tid, const Registers& registers, std::optional<Address> thread_pointer);

  int pid_;
  std::vector<int> stopping_;
  std::map<int, int> held_;  // tid, and the signal to hand back when it is let go
  std::vector<ThreadState> threads_;
  std::vector<std::string> warnings_;
};

}  // namespace mpiwhy
