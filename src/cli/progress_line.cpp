#include "cli/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace mpiwhy {
namespace {

constexpr std::size_t kWidth = 60;

// Spaces wipe a line on any terminal.
void overwrite(std::string_view text) {
  std::fputs(fmt::format("\r{:<{}}\r", text, kWidth).c_str(), stderr);
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (is_shown_) overwrite("");
}

void ProgressLine::show(std::string_view what, std::size_t done, std::size_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + std::chrono::milliseconds(100);
  is_shown_ = isatty(STDERR_FILENO) != 0;
  if (is_shown_)
    overwrite(fmt::format("mpiwhy: has read {}{} {}", done,
                          total != 0 ? fmt::format(" of {}", total) : "", what));
}

}  // namespace mpiwhy
