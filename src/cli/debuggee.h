// What a debugger holds, as it tells the engine, and the job that this belongs to.
#pragma once

#include "base/channel.h"
#include "job/remote/other_nodes.h"

namespace mpiwhy {

enum class Extent : std::uint8_t { kProcess, kNode, kJob };

struct Debuggee {
  // Asks the debugger. Throws if that cannot say.
  explicit Debuggee(Channel& debugger);

  // The process that is selected is read through the debugger, and the others directly.
  Job read(CollectOptions options, Extent extent, const RemoteOptions& remote = {}) const;

  Channel& channel;
  std::string debugger_name;  // "gdb" or "lldb"
  std::optional<std::string> core;
  std::optional<int> pid;
  std::vector<ThreadState> threads;
  std::map<int, std::vector<ThreadState>> also_held;  // stopped processes besides, by pid
  std::vector<std::string> files;
  std::optional<FrameSelection> selection;
  std::vector<std::string> watched_calls;
};

}  // namespace mpiwhy
