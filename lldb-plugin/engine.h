// One run of `mpiwhy serve` on behalf of LLDB. docs/development.md describes the conversation.
#pragma once

#include <lldb/API/SBDebugger.h>

#include <string>
#include <vector>

#include "base/channel.h"
#include "ranks.h"
#include "watch.h"

namespace mpiwhy {

// The plugin's state between commands.
struct State {
  std::atomic<bool> verdict = true;
  Watch watch;
  RankMover mover;
};

struct EngineReply {
  bool succeeded = false;
  std::string output;
  std::string errors;
  std::vector<Message> others;  // the "command" and "set" messages, for the plugin to act on
};

// Sends the opening messages, and answers requests until the engine is done or the user interrupts.
// Never throws.
EngineReply run_engine(lldb::SBDebugger& debugger, State& state,
                       const std::vector<Message>& opening);

}  // namespace mpiwhy
