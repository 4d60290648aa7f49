// Answers the engine's questions about what LLDB holds.
#pragma once

#include <lldb/API/SBDebugger.h>
#include <lldb/API/SBProcess.h>
#include <lldb/API/SBTarget.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/channel.h"

namespace mpiwhy {

class Debuggee {
 public:
  explicit Debuggee(lldb::SBDebugger debugger);

  std::vector<Message> describe();

  // As much as can be read from the start of the range.
  std::string read(std::uint64_t address, std::uint64_t size);

  // A "value" or an "error". No code is run in the process.
  Message evaluate(const std::string& expression);

  // The same, for a "call" message. It runs that function on that thread alone.
  Message call(const std::string& request);

  bool is_at_fatal_signal();
  lldb::SBTarget& target() { return target_; }

 private:
  std::vector<Message> others_held();
  std::string core_path();
  bool is_stopped();

  lldb::SBTarget target_;
  lldb::SBProcess process_;
};

}  // namespace mpiwhy
