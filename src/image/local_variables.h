// The variables of a stack frame, from DWARF.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "image/source_lines.h"

namespace mpiwhy {

struct LocalVariable {
  std::string name;
  std::uint64_t size = 0;
  std::optional<Register> base;  // without one, the offset counts from the CFA
  std::int64_t offset = 0;
  bool is_in_register = false;  // in `base` itself
};

// Those that are in scope at the address, and have a fixed size and a simple place.
std::vector<LocalVariable> local_variables(SourceLines& lines, std::uint64_t address);

}  // namespace mpiwhy
