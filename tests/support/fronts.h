// Drives the three front ends: the shell command, real GDB and real LLDB.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "support/program.h"

namespace mpiwhy::test {

using Json = nlohmann::json;

Outcome shell(const Words& arguments);

// The debugger with our commands loaded. It reads no start-up file of the user's and no debug file
// of the system's.
Words gdb();
Words lldb();

// Each runs the program to its first signal, or opens the core, and then gives the commands.
// `before` are given ahead of the run.
Outcome gdb_live(const Launch& program, const Words& commands, const Words& before = {});
Outcome lldb_live(const Launch& program, const Words& commands, const Words& before = {});
Outcome gdb_core(const std::string& program, const std::string& core, const Words& commands);
Outcome lldb_core(const std::string& program, const std::string& core, const Words& commands);

// Each attaches, gives the commands, and detaches.
Outcome gdb_attached(int pid, const Words& commands, const Words& environment = {});
Outcome lldb_attached(int pid, const Words& commands, const Words& environment = {});

// The last JSON report in the output, among whatever else a debugger printed. Throws if none.
Json report_in(const Outcome& outcome);
// Both leave out the hazard that a job shares its processor with the job of another test.
Json parse_report(const std::string& text);

inline Json shell_report(const Words& arguments) {
  return report_in(shell(arguments + Words{"--json"}));
}

// Against docs/schema.json, which must also name every key that they have.
void expect_fits_schema(const std::vector<Json>& reports);

// "id severity" for each finding.
Words finding_names(const Json& report);

// The finding's summary, evidence and fix, as one text.
std::string text_of(const Json& finding);

// The entry of allocator.modules whose path holds the name. Throws if none.
Json module_named(const Json& rank, const std::string& name);

}  // namespace mpiwhy::test
