// The commands that take a launch line or a program: `run` and `check`.
#pragma once

#include "cli/reply.h"

namespace mpiwhy {

// Its report goes to standard error or to a file, while the job runs; the reply has only a status.
Reply run_launch_line(const Request& request, const TextStyle& style);

// What a rank starts on each node. `run` is the value of the run's variable.
Reply run_node_monitor(const std::string& run);

Reply check_program(const Request& request, const TextStyle& style);

}  // namespace mpiwhy
