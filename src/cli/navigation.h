// Moves a debugger to another rank, and to the frame that matters there.
#pragma once

#include "base/channel.h"
#include "cli/reply.h"

namespace mpiwhy {

// Both throw if the usage is wrong.
Reply go_to_rank(Channel& debugger, const Request& request);
Reply go_to_blamed_frame(Channel& debugger, const Request& request);

// The numbers of the job's ranks, for completion.
Reply list_ranks(Channel& debugger);

}  // namespace mpiwhy
