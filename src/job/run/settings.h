// The settings that every monitor of a run needs. They travel in the variable MPIWHY_RUN.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace mpiwhy {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A node that is silent for this long is given up on.
inline constexpr Seconds kMaxSilence{15};

struct RunSettings {
  std::string folder;
  Seconds hang_after{0};  // 0 for never
  bool use_replica = true;
  std::string heap_mode;  // It follows a dot in plain text, since the heap library reads it too.
  bool keeps_values = false;

  std::string encode() const;
  // Throws if it is not what encode() gives.
  static RunSettings decode(std::string_view text);

  // How often ranks are sampled, with hang_after.
  Seconds period() const;
};

}  // namespace mpiwhy
