// One run of `mpiwhy serve` on behalf of LLDB. docs/development.md describes the conversation.
#pragma once

#include <lldb/API/SBDebugger.h>

#include <string>
#include <vector>

#include "base/channel.h"
#include "watch.h"

namespace mpiwhy {

struct EngineReply {
  bool succeeded = false;
  std::string output;
  std::string errors;
  std::vector<Message> others;  // the "command" and "set" messages, for the plugin to act on
};

// Sends the opening messages, and answers requests until the engine is done or the user interrupts.
// Never throws.
EngineReply run_engine(lldb::SBDebugger& debugger, Watch& watch,
                       const std::vector<Message>& opening);

}  // namespace mpiwhy
