// A process's environment, and what the launcher wrote there about its rank.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "target/memory.h"

namespace mpiwhy {

using Environment = std::map<std::string, std::string, std::less<>>;

// Of NAME=VALUE strings, each ended by a zero byte.
Environment parse_environment(std::string_view strings);

Environment own_environment();

// As the process started with it. Nothing if the top of the main stack cannot be read.
std::optional<Environment> initial_environment(const ProcessState& state, Memory& memory);

// As setenv has left it. `environ` is the address of libc's variable of that name.
std::optional<Environment> current_environment(Memory& memory, Address environ);

std::optional<std::string> variable(const Environment& environment, std::string_view name);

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
