// A process's environment, and what the launcher wrote there about its rank.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "machine/process.h"

namespace mpiwhy {

using Environment = std::map<std::string, std::string, std::less<>>;

// As the process started with it. Nothing if the top of the main stack cannot be read.
std::optional<Environment> initial_environment(Process& process);

std::optional<std::string> variable(const Environment& environment, std::string_view name);

struct RankIdentity {
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<std::string> host;
};

RankIdentity identify_rank(const Environment& environment);

}  // namespace mpiwhy
