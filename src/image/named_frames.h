// Names and source lines for a place in a file's code.
#pragma once

#include <vector>

#include "image/image.h"
#include "snapshot/frame.h"

namespace mpiwhy {

// Copies of `real`, innermost first: one for each inlined call, and then the real function's.
std::vector<Frame> named_frames(Frame real, Image& image, std::uint64_t site, bool system_lines);

}  // namespace mpiwhy
