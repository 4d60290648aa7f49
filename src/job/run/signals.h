// The signals that mpiwhy's own processes get during a run, and who sent one.
#pragma once

#include <optional>
#include <string>

namespace mpiwhy {

// A shell reports a death by a signal as this status plus the signal's number.
inline constexpr int kSignalStatus = 128;

// For a monitor: ignores most signals and only notes SIGTERM, so that a reading under way is
// finished.
void shield_from_signals();

// The sender of a SIGTERM that has come since the last call; 0 if it is unknown.
std::optional<int> take_termination_signal();

// " from pid 4711 (timeout)", or as much of that as is known.
std::string from_sender(int pid);

}  // namespace mpiwhy
