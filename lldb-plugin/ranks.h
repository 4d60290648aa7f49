// Moves LLDB to another rank's process or core, and to a frame there.
#pragma once

#include <lldb/API/SBDebugger.h>
#include <lldb/API/SBProcess.h>

#include <atomic>
#include <map>
#include <string>

#include "base/channel.h"

namespace mpiwhy {

// Each move answers the engine's message of its name, with "done" or an "error".
class RankMover {
 public:
  Message attach(lldb::SBDebugger& debugger, const std::string& request);
  Message load(lldb::SBDebugger& debugger, const std::string& request);
  static Message select(lldb::SBDebugger& debugger, const std::string& request);

  // A rank that is being opened needs no verdict.
  bool is_moving() const { return is_moving_; }

 private:
  // Returns what became of it.
  std::string leave(lldb::SBProcess process);

  std::atomic<bool> is_moving_ = false;
  std::map<lldb::pid_t, bool> was_stopped_;  // by a signal, before we attached
};

}  // namespace mpiwhy
