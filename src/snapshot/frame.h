// The frames of a stack, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/address.h"

namespace mpiwhy {

struct Frame {
  // In a Thread it counts from the module's base, if there is a module, so that alike ranks can
  // share their stacks. Snapshot::address_of() gives the address.
  Address pc;
  std::optional<std::string> function;  // demangled
  std::optional<std::string> module;    // its full path
  std::optional<std::uint64_t> offset;  // of pc in the module's file, as addr2line takes it
  std::optional<std::string> file;
  std::optional<int> line;
  bool inlined = false;    // into the next frame
  std::size_t depth = 0;   // counts real frames, so an inlined one shares it with its host
  std::size_t folded = 0;  // real frames that are left out after this one
  bool is_python = false;  // it is run by the next native frame, whose pc and depth it has

  bool operator==(const Frame&) const = default;
};

// "std::vector<...>::push_back".
std::string without_template_arguments(std::string_view function);

// "solve()", or "libsolver.so+0x1a2b" where there is no name. Parameter lists are left out.
std::string short_name(const Frame& frame);

// Whether it is Python code from a file that is in no installed package.
bool is_users_python(const Frame& frame);

// The innermost that is in no installed package, or else the innermost of all. May be null.
const Frame* own_python_frame(std::span<const Frame> frames);

// "solve() in libsolver.so (solver.c:88)".
std::string describe(const Frame& frame);

}  // namespace mpiwhy
