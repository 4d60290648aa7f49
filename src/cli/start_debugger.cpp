#include "cli/start_debugger.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/file.h"
#include "base/spawn.h"

namespace mpiwhy {
namespace {

constexpr int kNewestLldb = 40;
constexpr int kOldestLldb = 18;

// Debian installs LLDB under its version's name.
std::vector<std::string> program_names(const std::string& debugger, const char* variable) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::string> names;
  for (int version = kNewestLldb; debugger == "lldb" && version >= kOldestLldb; --version) {
    names.push_back(fmt::format("lldb-{}", version));
  }
  names.push_back(debugger);
  return names;
}

std::string quoted_for_lldb(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '`') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

}  // namespace

std::string start_debugger(const std::string& debugger, const std::vector<std::string>& arguments) {
  const bool is_gdb = debugger == "gdb";
  const std::string ours =
      installed_path(is_gdb ? "share/mpiwhy/gdb/mpiwhy.py" : "lib/libmpiwhy-lldb.so");
  if (access(ours.c_str(), R_OK) != 0)
    return fmt::format("{} is missing from this installation", ours);
  std::vector<std::string> command = {"", "-iex", "source " + ours};
  if (!is_gdb) command = {"", "-O", "plugin load " + quoted_for_lldb(ours)};
  command.insert(command.end(), arguments.begin(), arguments.end());

  const char* variable = is_gdb ? "MPIWHY_GDB" : "MPIWHY_LLDB";
  for (const std::string& name : program_names(debugger, variable)) {
    command.front() = name;
    execvp(name.c_str(), null_terminated(command).data());
  }
  return fmt::format("cannot start {}: {}. Install it, or name it in {}", command.front(),
                     error_text(errno), variable);
}

}  // namespace mpiwhy
