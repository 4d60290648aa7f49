// Gets the watcher's library and variable to every rank, whatever the launcher passes on.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace mpiwhy {

struct LaunchLine {
  std::vector<std::string> words;
  std::map<std::string, std::string> variables;  // to set, on top of ours
};

// `libraries` are separated by colons, and `run` is the variable's value.
LaunchLine watched_launch(std::vector<std::string> words, const std::string& libraries,
                          const std::string& run);

}  // namespace mpiwhy
