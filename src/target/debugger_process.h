// A process that is stopped in a debugger, which answers our memory reads.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/channel.h"
#include "target/target.h"

namespace mpiwhy {

// Decodes a "thread" message: "tid=N REGISTER=N ... signal=N code=N detail=N".
ThreadState parse_thread_message(std::string_view payload);

// The channel must outlive the target. Throws if the process is not on this machine.
std::unique_ptr<Target> open_debugger_process(Channel& channel, int pid,
                                              std::vector<ThreadState> threads);

}  // namespace mpiwhy
