// The sets of processors on which the busy threads of a job get in each other's way.
#pragma once

#include <cstdint>
#include <vector>

#include "snapshot/job.h"

namespace mpiwhy {

// The busy threads of one job on one node that may run nowhere but on these processors.
struct Crowd {
  enum class Kind : std::uint8_t {
    kBesideIdle,    // they outnumber the processors, while others are idle
    kOverQuota,     // they far outnumber what their cgroup may use
    kFarTooMany,    // they far outnumber the processors, and none is idle
    kBesideUnused,  // they outnumber them; the job leaves others unused, but those are not idle
    kWithOthers,    // other programs take the processors, while others are idle
  };

  Kind kind = Kind::kBesideIdle;
  std::vector<int> processors;
  std::vector<int> idle;  // the node's other processors that were
  std::vector<std::size_t> processes;
  std::size_t threads = 0;
  std::size_t working = 0;  // the threads that did not just spin in one wait all the while
  int ran = 0;              // by all together, in percent of a processor
  int queued = 0;
};

// `members` are the indexes of one job's processes. On each node, the smallest set comes first.
std::vector<Crowd> find_crowds(const Job& job, const std::vector<std::size_t>& members);

}  // namespace mpiwhy
