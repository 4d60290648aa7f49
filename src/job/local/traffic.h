// The state of the ways by which a rank's messages travel, read without stopping it.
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

  // Notes what has passed since then.
  void compare_with(const Traffic& before, Observation& observation) const;
};

// One for each of these threads' processes. If they are all the ranks of a job, connections that
// lead to none of them are left out: those carry no message of MPI's.
std::vector<Traffic> read_traffic(const std::vector<int>& tids, bool is_whole_job);

}  // namespace mpiwhy
