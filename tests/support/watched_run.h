// Runs a job under `mpiwhy run`, with core dumps off, and checks saved snapshots.
#pragma once

#include "support/fronts.h"
#include "support/paths.h"

namespace mpiwhy::test {

struct WatchedRun {
  Outcome outcome;
  Json report;  // null if there was none
};

// In a folder of its own, which is also its TMPDIR. `before` goes in front of mpiwhy itself.
Launch watched(const Scratch& folder, const Words& options, const Words& line,
               const Words& before = {});
WatchedRun run_watched(const Words& options, const Words& line, const Words& before = {});

// The report on this target must come out the same from the snapshot that was saved with it.
Json report_checked_against_snapshot(const Words& target);

}  // namespace mpiwhy::test
