// What every monitor of a run has to know. It reaches them in one variable.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace mpiwhy {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A node that has not been heard for so long is given up.
inline constexpr Seconds kMaxSilence{15};

struct RunSettings {
  std::string folder;
  Seconds hang_after{0};  // 0 for never
  bool use_replica = true;

  std::string encode() const;
  // Throws if it is not what encode() gives.
  static RunSettings decode(std::string_view text);

  // How often ranks are looked at, with hang_after.
  Seconds period() const;
};

}  // namespace mpiwhy
