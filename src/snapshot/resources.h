// The processors and the memory that a live process has, and what it makes of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpiwhy {

// As the kernel lists processors: "0-3,8".
using ProcessorList = std::string;

// Sorted. Empty if the text is no such list.
std::vector<int> processors_in(const ProcessorList& list);

// A thread that ran, or was ready to, for a good part of the time. Shares are in percent of one
// processor.
struct BusyThread {
  std::size_t thread = 0;  // into Snapshot::threads
  ProcessorList binding;
  int ran = 0;
  int queued = 0;  // ready to run, but without a processor
};

// What happened between the first sample and the last.
struct ProcessorUse {
  int ran = 0;  // all threads together
  std::vector<BusyThread> busy;
  ProcessorList idle;  // those of the node that were mostly idle
  // Other programs that were ready to run on its processors, as "pid 4711 (python3)". They are
  // looked for only if its threads were queued for long.
  std::vector<std::string> competitors;
  // Of its cgroup, in percent of one processor. Set only if the kernel has throttled it meanwhile.
  std::optional<int> quota;

  int queued() const;
};

struct Resources {
  ProcessorList binding;           // of the main thread and the busy ones together
  ProcessorList online;            // the node's
  ProcessorList cpuset;            // what the scheduler or the container allows; empty if unknown
  ProcessorList launcher_binding;  // of the launcher or its daemon; empty if unknown
  std::vector<std::string>
      settings;  // the variables that set threads' number and places, NAME=VALUE
  std::uint64_t resident_bytes = 0;
  std::uint64_t swapped_bytes = 0;
  std::optional<ProcessorUse> use;  // none after a single sample, or if the kernel does not count
};

}  // namespace mpiwhy
