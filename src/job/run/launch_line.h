// Gets the monitor's library and variable to every rank, whatever the launcher passes on.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace mpiwhy {

struct LaunchLine {
  std::vector<std::string> words;
  std::map<std::string, std::string> variables;  // to be added to our own environment
  std::string libraries;                         // separated by colons

  // A user's NAME=VALUE, with our value in front if we need that variable too.
  std::string with_our_value(std::string_view assignment) const;

  // Replaces this process. Returns an errno if it cannot.
  int execute() const;
};

// `run` is the value of MPIWHY_RUN.
LaunchLine monitored_launch(std::vector<std::string> words, const std::string& libraries,
                            const std::string& run);

}  // namespace mpiwhy
