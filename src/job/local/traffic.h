// The state of a rank's shared memory and TCP connections, read without stopping the rank.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/progress.h"

namespace mpiwhy {

struct Traffic {
  std::vector<std::pair<std::uint64_t, std::size_t>> shared_pages;  // address and hash, sorted
  std::map<std::uint64_t, std::uint64_t> tcp_bytes;                 // by inode
  bool has_unsent_bytes = false;
  // Set if messages may travel in a way that is not seen here, as over InfiniBand.
  std::optional<std::string> incomplete_because;

  // Adds to the observation what has passed since `before`.
  void compare_with(const Traffic& before, Observation& observation) const;
};

// One result for each thread's process. If the processes are all the ranks of a job, connections to
// any other process are left out, since they carry no MPI message.
std::vector<Traffic> read_traffic(const std::vector<int>& tids, bool is_whole_job);

}  // namespace mpiwhy
