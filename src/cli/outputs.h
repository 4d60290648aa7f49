// Checks on the files that --html, --save and --output name. Each throws if one is wrong.
#pragma once

#include "cli/request.h"

namespace mpiwhy {

// A forgotten name makes the next word the output, and that is often a core.
void check_outputs_destroy_nothing(const Request& request);

void check_outputs_are_writable(const Request& request);

}  // namespace mpiwhy
