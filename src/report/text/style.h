// How text is printed on a terminal.
#pragma once

#include <cstddef>

namespace mpiwhy {

struct TextStyle {
  bool colour = false;
  std::size_t width = 0;  // 0 leaves lines whole, for pipes and files
  bool all = false;       // leave nothing out to fit a screen
};

}  // namespace mpiwhy
