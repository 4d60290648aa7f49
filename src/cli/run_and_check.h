// The commands that take a launch line or a program: `run` and `check`.
#pragma once

#include "cli/reply.h"

namespace mpiwhy {

// The report goes to standard error or to a file while the job runs. The reply has only a status.
Reply run_launch_line(const Request& request, const TextStyle& style);

// The monitor that the first rank on each node starts. `run` is the value of MPIWHY_RUN.
Reply run_node_monitor(const std::string& run);

Reply check_program(const Request& request, const TextStyle& style);

}  // namespace mpiwhy
