// The frames of a stack, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/address.h"

namespace mpiwhy {

struct Frame {
  Address pc;
  std::optional<std::string> function;  // demangled
  std::optional<std::string> module;    // its full path
  std::optional<std::uint64_t> offset;  // of pc in the module's file, as addr2line takes it
  std::optional<std::string> file;
  std::optional<int> line;
  bool inlined = false;    // into the next frame
  std::size_t depth = 0;   // counts real frames, so an inlined one shares it with its host
  std::size_t folded = 0;  // real frames that are left out after this one
};

// "solve()", or "libsolver.so+0x1a2b" where there is no name. Parameter lists are left out.
std::string short_name(const Frame& frame);

// "solve() in libsolver.so (solver.c:88)".
std::string describe(const Frame& frame);

}  // namespace mpiwhy
