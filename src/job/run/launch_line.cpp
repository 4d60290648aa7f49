#include "job/run/launch_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/spawn.h"
#include "job/run/open_mpi_exports.h"
#include "known/launchers.h"
#include "preload/hold/srun_exports.h"

namespace mpiwhy {
namespace {

// AddressSanitizer would refuse to start behind a preloaded library.
std::map<std::string, std::string> our_values(const std::string& libraries) {
  return {{"LD_PRELOAD", libraries}, {"ASAN_OPTIONS", std::string(preload::kAsanOption)}};
}

// A value that the launch line assigns would replace ours on the other nodes.
void keep_ours_in_given_values(LaunchLine& line) {
  const auto ours = our_values(line.libraries);
  std::vector<std::string>& words = line.words;
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    const Launcher* launcher = find_launcher(
        [&](const Launcher& row) { return lists_word(row.exports.assignment_options, words[i]); });
    if (launcher == nullptr) continue;
    words[i + 1] = line.with_our_value(words[i + 1]);
    if (lists_word(launcher->exports.pair_options, words[i]) && ours.contains(words[i + 1]) &&
        i + 2 < words.size())
      words[i + 2].insert(0, ours.at(words[i + 1]) + ":");
  }
}

}  // namespace

std::string LaunchLine::with_our_value(std::string_view assignment) const {
  for (const auto& [name, value] : our_values(libraries)) {
    if (assignment.starts_with(name + "="))
      return fmt::format("{}={}:{}", name, value, assignment.substr(name.size() + 1));
  }
  return std::string(assignment);
}

int LaunchLine::execute() const {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  return preload::with_srun_exports(words.front(), null_terminated(words).data(), environ,
                                    libraries,
                                    [](preload::Strings arguments, preload::Strings environment) {
                                      execvpe(arguments[0], arguments, environment);
                                      return errno;
                                    });
}

LaunchLine monitored_launch(std::vector<std::string> words, const std::string& libraries,
                            const std::string& run) {
  LaunchLine line{std::move(words), our_values(libraries), libraries};
  for (auto& [name, value] : line.variables) {
    const char* theirs = std::getenv(name.c_str());
    if (theirs != nullptr && *theirs != '\0') value += fmt::format(":{}", theirs);
  }
  line.variables[preload::kVariable] = run;
  keep_ours_in_given_values(line);
  export_through_open_mpi(line);
  return line;
}

}  // namespace mpiwhy
