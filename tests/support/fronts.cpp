#include "support/fronts.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "support/paths.h"

namespace mpiwhy::test {
namespace {

Words each_after(const std::string& option, const Words& commands) {
  Words words;
  for (const std::string& command : commands) words = words + Words{option, command};
  return words;
}

bool was_started_by_this_test(int pid) {
  while (pid > 1 && pid != getpid()) {
    const std::string stat = read_whole_file(fmt::format("/proc/{}/stat", pid)).value_or(") X 0");
    pid = parse_int(split(std::string_view(stat).substr(stat.rfind(')')), " ").at(2)).value();
  }
  return pid == getpid();
}

// All test jobs are bound to one processor, so a job may rightly be told that another test's is
// in its way.
bool is_about_another_test(const Json& finding) {
  const std::string text = text_of(finding);
  if (text.find("processors that other programs use too") == std::string::npos) return false;
  const std::vector<std::string_view> words = split(text, " ");
  for (std::size_t i = 1; i < words.size(); ++i) {
    const auto pid = words[i - 1] == "pid" ? parse_int(words[i]) : std::nullopt;
    if (pid && !was_started_by_this_test(*pid)) return true;
  }
  return false;
}

}  // namespace

Outcome shell(const Words& arguments) { return run({Words{mpiwhy_path()} + arguments}); }

Words gdb() {
  return {mpiwhy_path(), "gdb",
          "-q",          "-nx",
          "-iex",        "set debug-file-directory /nonexistent",
          "-iex",        "set auto-load off"};
}

Words lldb() {
  return {mpiwhy_path(), "lldb", "--no-lldbinit", "-O",
          "settings set symbols.enable-external-lookup false"};
}

Outcome gdb_live(const Launch& program, const Words& commands, const Words& before) {
  Words setup = {"set startup-with-shell off"};
  for (const std::string& variable : program.environment)
    setup.push_back("set environment " + variable);
  return run({gdb() + Words{"-batch"} +
              each_after("-ex", setup + before + Words{"run"} + commands) + Words{"--args"} +
              program.command});
}

Outcome lldb_live(const Launch& program, const Words& commands, const Words& before) {
  // The program's output goes to a file: through LLDB's terminal it could land inside a report.
  const Scratch scratch;
  Words setup = {"settings set target.output-path " + scratch / "output",
                 "settings set target.error-path /dev/null",
                 "settings set interpreter.prompt-on-quit false"};
  for (const std::string& variable : program.environment) {
    setup.push_back(fmt::format("settings append target.env-vars '{}'", variable));
  }
  // In batch mode, only the commands given with -k run after a signal.
  Outcome outcome =
      run({lldb() + Words{"--batch"} +
           each_after("-o", setup + before + Words{"process launch -X false"}) +
           each_after("-k", commands + Words{"quit"}) + Words{"--"} + program.command});
  outcome.errors += read_whole_file(scratch / "output").value_or("");
  return outcome;
}

Outcome gdb_core(const std::string& program, const std::string& core, const Words& commands) {
  return run({gdb() + Words{"-batch"} + each_after("-ex", commands) + Words{program, core}});
}

Outcome lldb_core(const std::string& program, const std::string& core, const Words& commands) {
  return run(
      {lldb() + Words{"--batch", "--core", core} + each_after("-o", commands) + Words{program}});
}

Outcome gdb_attached(int pid, const Words& commands, const Words& environment) {
  return run({gdb() + Words{"-batch", "-p", std::to_string(pid)} + each_after("-ex", commands),
              environment});
}

Outcome lldb_attached(int pid, const Words& commands, const Words& environment) {
  return run({lldb() +
                  Words{"--batch", "-O", "settings set target.preload-symbols false", "-p",
                        std::to_string(pid)} +
                  each_after("-o", commands + Words{"detach"}),
              environment});
}

Json parse_report(const std::string& text) {
  Json report = Json::parse(text);
  if (report.contains("findings"))
    std::erase_if(report["findings"].get_ref<Json::array_t&>(), is_about_another_test);
  return report;
}

Json report_in(const Outcome& outcome) {
  const std::string& text = outcome.output;
  const std::size_t start = text.rfind("{\n  \"format\"");
  const std::size_t end = text.find("\n}\n", start);
  if (end == std::string::npos) throw Error("there is no report in:\n{}", outcome.both());
  return parse_report(text.substr(start, end + 2 - start));
}

void expect_fits_schema(const std::vector<Json>& reports) {
  const Scratch scratch;
  write_file(scratch / "reports.json", Json(reports).dump());
  const Outcome outcome = run({{"/usr/bin/python3", source_path("tests/check_schema.py"),
                                source_path("docs/schema.json"), scratch / "reports.json"}});
  EXPECT_EQ(outcome.status, 0) << outcome.both();
}

Words finding_names(const Json& report) {
  Words names;
  for (const Json& finding : report.at("findings")) {
    names.push_back(finding.at("id").get<std::string>() + " " +
                    finding.at("severity").get<std::string>());
  }
  return names;
}

std::string text_of(const Json& finding) {
  std::string text = finding.at("summary");
  for (const char* key : {"evidence", "fix"}) {
    for (const Json& line : finding.at(key)) text += "\n" + line.get<std::string>();
  }
  return text;
}

Json module_named(const Json& rank, const std::string& name) {
  for (const Json& module : rank.at("allocator").at("modules")) {
    if (module.at("path").get<std::string>().find(name) != std::string::npos) return module;
  }
  throw Error("no module is named {}", name);
}

}  // namespace mpiwhy::test
