// The shell front end.
#pragma once

#include <string>
#include <vector>

#include "cli/reply.h"

namespace mpiwhy {

// `words` are the arguments, without the program's name.
Reply run_in_shell(const std::vector<std::string>& words);

}  // namespace mpiwhy
