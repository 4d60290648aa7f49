// One line on standard error that says how far a long reading has got, if that is a terminal.
#pragma once

#include <chrono>
#include <string_view>

namespace mpiwhy {

class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();  // erases the line

  // A total of 0 is unknown.
  void show(std::string_view what, std::size_t done, std::size_t total);

 private:
  // Nothing is shown in the first second.
  std::chrono::steady_clock::time_point next_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(1);
  bool is_shown_ = false;
};

}  // namespace mpiwhy
