// Finds the open core in an LLDB that does not name it: LLDB maps the file into its own memory.
#pragma once

#include <cstdint>
#include <string>

namespace mpiwhy {

// The one core among our mappings that has a thread with that id and stack pointer. Else empty.
std::string find_mapped_core(std::uint64_t tid, std::uint64_t stack_pointer);

}  // namespace mpiwhy
