// Gets the monitor's library and variable to every rank, whatever the launcher passes on.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace mpiwhy {

struct LaunchLine {
  std::vector<std::string> words;
  std::map<std::string, std::string> variables;  // to set, on top of ours
  std::string libraries;                         // separated by colons

  // A user's NAME=VALUE, with our value in front if that is a variable which we need too.
  std::string with_our_value(std::string_view assignment) const;

  // Replaces this process. Returns an errno if it cannot.
  int execute() const;
};

// `run` is the variable's value.
LaunchLine monitored_launch(std::vector<std::string> words, const std::string& libraries,
                            const std::string& run);

}  // namespace mpiwhy
