// Limits the time spent on processes that crash beside the ranks. A job may start thousands of
// commands or workers that abort by design, and each waits while it is read.
#pragma once

#include <map>
#include <string>

#include "job/run/settings.h"

namespace mpiwhy {

class CrashThrottle {
 public:
  // The first few crashes of a kind are always read. Its repeats get a twentieth of the time.
  bool allows(const std::string& kind) const {
    const auto known = kinds_.find(kind);
    return known == kinds_.end() || known->second.readings < kAlwaysRead ||
           Clock::now() >= known->second.next_at;
  }

  void note_reading(const std::string& kind, Clock::time_point started_at) {
    Kind& known = kinds_[kind];
    ++known.readings;
    known.next_at = started_at + kTimeFactor * (Clock::now() - started_at);
  }

 private:
  static constexpr int kAlwaysRead = 3;
  static constexpr int kTimeFactor = 20;

  struct Kind {
    int readings = 0;
    Clock::time_point next_at;
  };

  std::map<std::string, Kind> kinds_;
};

}  // namespace mpiwhy
