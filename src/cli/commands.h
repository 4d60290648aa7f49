// The one table of commands. The shell, LLDB and GDB all take names, help and completion from it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "diagnose/diagnosis.h"
#include "report/text/style.h"

namespace mpiwhy {

enum class FrontEnd { kShell, kDebugger };

struct Command {
  enum class Where { kEverywhere, kShell, kDebugger };

  std::string_view name;
  std::string_view summary;
  Where where = Where::kEverywhere;
  std::string (*render)(const Diagnosis&, const TextStyle&) = nullptr;  // set for a view
  bool reads_whole_job = false;  // in a debugger, also reads the other ranks of the job

  bool works_in(FrontEnd front) const {
    return where == Where::kEverywhere || (where == Where::kShell) == (front == FrontEnd::kShell);
  }
};

// The default view is first.
std::span<const Command> commands();

// It must exist.
const Command& command_named(std::string_view name);

// The usage line and the list of commands.
std::string overview(FrontEnd front);

}  // namespace mpiwhy
