// Open MPI writes its prefix and the frame apart, so a frame may follow any process's prefix. This
// finds a frame's process: by the address, or else by which process prints its next line first.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "logs/printed_report.h"

namespace mpiwhy::logs {

// How far the frame is from the report's nearest. Each process loads libraries at its own
// addresses.
std::uint64_t distance(const Report& report, const PrintedFrame& frame);

class AwaitedFrames {
 public:
  using Pointer = std::shared_ptr<Report>;

  bool empty() const { return waits_.empty(); }
  std::size_t size() const { return waits_.size(); }
  Pointer oldest() const { return waits_.front().report; }

  void expect(const Pointer& report);

  // The frame's report, or nothing if none awaits a frame. If several fit equally well, the pointer
  // is null and the frame is held for settle().
  std::optional<Pointer> offer(const PrintedFrame& frame, std::optional<int> stream);

  // The report's process has printed another line, so its frame has come. Returns the frame if it
  // was held.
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

  std::vector<PrintedFrame> usual_;  // the first frame that was seen at each depth
  std::vector<Wait> waits_;
  std::vector<Held> held_;
  std::uint64_t clock_ = 0;
};

}  // namespace mpiwhy::logs
