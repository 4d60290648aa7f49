// Open MPI writes its prefix and the frame apart, so a frame may follow any process's prefix. This
// finds whose it is: by its address, or else by who then goes on to a next line.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "logs/printed_report.h"

namespace mpiwhy::logs {

// From the nearest of the report's frames. Each process has its libraries at addresses of its own.
std::uint64_t distance(const Report& report, const PrintedFrame& frame);

class AwaitedFrames {
 public:
  using Pointer = std::shared_ptr<Report>;

  bool empty() const { return waits_.empty(); }
  std::size_t size() const { return waits_.size(); }
  Pointer oldest() const { return waits_.front().report; }

  void expect(const Pointer& report);

  // Nothing if nobody awaits it. A null pointer if several may, and then it is held for settle().
  std::optional<Pointer> offer(const PrintedFrame& frame, std::optional<int> stream);

  // The report's process has gone on, so its frame has come. Returns that, if it was held.
  std::optional<PrintedFrame> settle(const Report& report);

 private:
  struct Wait {
    Pointer report;
    std::uint64_t since = 0;
  };
  struct Held {
    PrintedFrame frame;
    std::uint64_t since = 0;
  };

  void note_usual(const Report& report, const PrintedFrame& frame);

  std::vector<PrintedFrame> usual_;  // the first that was seen at each depth
  std::vector<Wait> waits_;
  std::vector<Held> held_;
  std::uint64_t clock_ = 0;
};

}  // namespace mpiwhy::logs
