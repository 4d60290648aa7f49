#include "run/launch_line.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "watch/protocol.h"

namespace mpiwhy {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kPreload = "LD_PRELOAD";

std::string in_front(const std::string& ours, const std::string& name, char separator) {
  const char* theirs = std::getenv(name.c_str());
  return theirs == nullptr || *theirs == '\0' ? ours
                                              : fmt::format("{}{}{}", ours, separator, theirs);
}

bool is_open_mpi(const std::string& program) {
  std::error_code ignored;
  const std::filesystem::path path =
      std::filesystem::canonical(find_program(program).value_or(""), ignored);
  return contains(std::array{"orterun", "prterun"}, path.filename()) ||
         (path.filename().native().starts_with("mpi") &&
          std::filesystem::exists(path.parent_path() / "ompi_info", ignored) &&
          read_whole_file(path).value_or("").find("prterun") != std::string::npos);
}

// A value that the launch line gives would take the place of ours on the other nodes.
void keep_in_given_preloads(Words& words, const std::string& libraries) {
  const std::string assignment = fmt::format("{}=", kPreload);
  for (std::size_t i = 1; i < words.size(); ++i) {
    std::string& word = words[i];
    const bool is_option = contains(std::array{"-x", "-genv", "-env", "--export"}, words[i - 1]);
    if (is_option && word == kPreload && words[i - 1].ends_with("env") && i + 1 < words.size()) {
      words[i + 1].insert(0, libraries + ":");
    } else if (const std::size_t at = word.find(assignment);
               at != std::string::npos && (is_option || word.starts_with("--export="))) {
      word.insert(at + assignment.size(), libraries + ":");
    }
  }
}

// Over ssh, Open MPI passes on only the variables that it is told to, for each of its programs.
void export_through_open_mpi(LaunchLine& line) {
  const std::string list = "OMPI_MCA_mca_base_env_list";
  Words& words = line.words;
  Words names;
  for (const auto& [name, value] : line.variables) names.push_back(name);
  // It refuses -x beside that list.
  if (const auto given = std::find(words.begin(), words.end() - 1, "mca_base_env_list");
      given != words.end() - 1) {
    given[1].insert(0, join(names, ";") + ";");
  } else if (std::getenv(list.c_str()) != nullptr) {
    line.variables[list] = in_front(join(names, ";"), list, ';');
  } else {
    for (std::size_t i = words.size(); i-- > 0;) {
      if (i != 0 && words[i] != ":") continue;
      for (const std::string& name : names)
        words.insert(words.begin() + static_cast<std::ptrdiff_t>(i + 1), {"-x", name});
    }
  }
}

void export_through_slurm(LaunchLine& line) {
  for (std::size_t i = 1; i < line.words.size(); ++i) {
    std::string& word = line.words[i];
    if (!word.starts_with("--export=") && line.words[i - 1] != "--export") continue;
    if (word.find("ALL") != std::string::npos || word.ends_with("NONE")) continue;
    for (const auto& [name, value] : line.variables) {
      if (word.find(name) == std::string::npos) word += "," + name;
    }
  }
}

}  // namespace

LaunchLine watched_launch(Words words, const std::string& libraries, const std::string& run) {
  LaunchLine line{std::move(words)};
  line.variables[watch::kVariable] = run;
  line.variables[std::string(kPreload)] = in_front(libraries, std::string(kPreload), ':');
  // AddressSanitizer would refuse to start behind a preloaded library.
  line.variables["ASAN_OPTIONS"] = in_front("verify_asan_link_order=0", "ASAN_OPTIONS", ':');
  keep_in_given_preloads(line.words, libraries);
  if (is_open_mpi(line.words.front())) export_through_open_mpi(line);
  if (base_name(line.words.front()) == "srun") export_through_slurm(line);
  return line;
}

}  // namespace mpiwhy
