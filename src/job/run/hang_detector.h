// Decides from the nodes' statuses whether the whole job hangs. Its times are a RunningClock's.
#pragma once

#include <map>
#include <string>

#include "job/run/rendezvous.h"

namespace mpiwhy {

class HangDetector {
 public:
  explicit HangDetector(const RunSettings& settings)
      : hang_after_(settings.hang_after), period_(settings.period()) {}

  // True once for each hang. A new hang must follow some progress.
  bool is_new_hang(const std::map<std::string, NodeStatus>& nodes, Seconds now);

  // Running ranks may be waiting for a launcher that is stopped, so the timing starts again.
  void note_suspension(Seconds now) { suspended_at_ = now; }

  // A monitor that was killed with its step leaves its last status behind.
  bool is_dead(const std::string& node, Seconds now) const;

 private:
  struct Heard {
    std::uint64_t serial = 0;
    Seconds at{0};
  };

  Seconds hang_after_;
  Seconds period_;
  std::map<std::string, Heard> heard_;
  std::optional<Seconds> suspended_at_;
  bool is_in_known_hang_ = false;
};

}  // namespace mpiwhy
