// Turns an unwound stack into named frames, with recursion folded.
#pragma once

#include <vector>

#include "process/unwinder.h"
#include "snapshot/frame.h"

namespace mpiwhy {

class Symbolizer {
 public:
  Symbolizer(Process& process, bool system_lines)
      : process_(process), system_lines_(system_lines) {}

  // The frames at one pc, innermost first: any inlined calls, then the real function.
  // `site` lies inside the instruction that is running.
  std::vector<Frame> frames_at(Address pc, Address site, std::size_t depth) const;

  std::vector<Frame> frames_of(const UnwoundStack& stack) const;

 private:
  Process& process_;
  bool system_lines_;
};

}  // namespace mpiwhy
