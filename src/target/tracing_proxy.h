// Reads a process that Yama shields from us, through the monitor that `mpiwhy run` has on its node.
//
// With kernel.yama.ptrace_scope at 1, a rank lets only that monitor trace it. The monitor does
// three things for another mpiwhy of its user: it opens the rank's memory read-only, says where a
// thread sleeps, and stops threads for a moment. So nothing gains the right to change the rank.
#pragma once

#include <memory>

#include "base/channel.h"
#include "base/file.h"
#include "target/thread_stop.h"

namespace mpiwhy {

class TracingProxy {
 public:
  // Null if Yama is not the obstacle, or no monitor will read that process for us.
  static std::unique_ptr<TracingProxy> connect(int pid);

  TracingProxy(Descriptor link, Descriptor memory)
      : link_(std::move(link)), memory_(std::move(memory)), channel_(link_.get()) {}

  Descriptor take_memory() { return std::move(memory_); }

  // As their namesakes in procfs.h and thread_stop.h.
  std::optional<procfs::Sleep> sleep_of(int tid);
  std::map<int, int> stop_briefly(const std::vector<int>& tids,
                                  const std::function<void(ThreadState)>& copy);

 private:
  std::optional<Message> next_answer();

  Descriptor link_;
  Descriptor memory_;
  Channel channel_;
};

// /proc/TID/mem for reading, by our own right or else through the monitor.
Descriptor open_process_memory(int tid);

// The monitor's side. It answers in a thread of its own, until `client` closes the link.
void serve_as_tracing_proxy(Descriptor link, int client, int pid);

}  // namespace mpiwhy
