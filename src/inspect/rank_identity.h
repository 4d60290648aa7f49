// What the launcher wrote into a process's environment about its rank.
#pragma once

#include "inspect/environment.h"

namespace mpiwhy {

struct RankIdentity {
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<std::string> host;
  std::optional<int> local_size;  // how many of the ranks were started on this node
  std::string job;                // empty for Hydra, whose ranks only their ancestry tells apart
  std::string_view launcher;

  bool is_same_rank(const RankIdentity& other) const {
    return rank == other.rank && size == other.size && job == other.job;
  }
};

RankIdentity identify_rank(const Environment& environment);

// A core has no ancestry, but MPICH keeps the name that Hydra gave the job. Empty if it is not
// found.
std::string hydra_job_name(const ProcessState& state, Memory& memory);

}  // namespace mpiwhy
