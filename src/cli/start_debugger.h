// `mpiwhy gdb` and `mpiwhy lldb`.
#pragma once

#include <string>
#include <vector>

namespace mpiwhy {

// Replaces this process with the debugger, with our commands loaded. Returns only to say why not.
std::string start_debugger(const std::string& debugger, const std::vector<std::string>& arguments);

}  // namespace mpiwhy
