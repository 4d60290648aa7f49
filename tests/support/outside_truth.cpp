#include "support/outside_truth.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "base/text.h"

namespace mpiwhy::test {
namespace {

// faulthandler writes other letters as escapes, so those are left out on both sides.
std::string plain(std::string_view name) {
  std::string letters;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (name[at] == '\\')
      at += 3;
    else if (name[at] > 0)
      letters += name[at];
  }
  return letters;
}

}  // namespace

PythonStacks faulthandler_stacks(const std::string& output) {
  Words stacks;
  for (const std::string_view line : split(output, "\n")) {
    if (line.ends_with("(most recent call first):") &&
        line.find("C stack") == std::string_view::npos)
      stacks.emplace_back();
    const std::size_t at = line.rfind("\", line ");
    if (at == std::string_view::npos || stacks.empty()) continue;
    const auto words = split(line.substr(at), " ");
    stacks.back() += fmt::format("{}:{} ", plain(words.at(4)), words.at(2));
  }
  std::erase(stacks, "");
  return {stacks.begin(), stacks.end()};
}

PythonStacks python_stacks(const Json& rank) {
  PythonStacks stacks;
  for (const Json& thread : rank.at("threads")) {
    std::string stack;
    for (const Json& frame : thread.at("frames")) {
      if (frame.at("python") == true)
        stack += fmt::format("{}:{} ", plain(frame.at("function").get<std::string>()),
                             frame.at("line").dump());
    }
    if (!stack.empty()) stacks.insert(stack);
  }
  return stacks;
}

void expect_frames_of_eu_stack(const Json& rank) {
  const std::string printed =
      run({{"eu-stack", "-q", "-n", "0", "-p", rank.at("pid").dump()}, {"DEBUGINFOD_URLS="}})
          .output;
  std::map<int, std::vector<std::uint64_t>> theirs;
  int tid = 0;
  for (const std::string_view line : split(printed, "\n")) {
    const auto words = split(line, " :");
    if (words.at(0) == "TID") tid = parse_int(words.at(1)).value();
    if (line.starts_with('#')) theirs[tid].push_back(parse_literal(words.at(1)).value());
  }
  for (const Json& thread : rank.at("threads")) {
    std::vector<std::uint64_t> ours;
    for (const Json& frame : thread.at("frames")) {
      if (frame.at("python") == false && frame.at("inlined") == false)
        ours.push_back(parse_literal(frame.at("pc").get<std::string>()).value());
    }
    EXPECT_EQ(ours, theirs[thread.at("tid")]) << thread.dump();
  }
}

Words from_matrix(const std::string& start) {
  Words found;
  const char* matrix = std::getenv("MPIWHY_MATRIX");
  if (matrix == nullptr) return found;
  for (const auto& entry : std::filesystem::directory_iterator(matrix)) {
    if (entry.path().filename().native().starts_with(start)) found.push_back(entry.path());
  }
  return found;
}

}  // namespace mpiwhy::test
