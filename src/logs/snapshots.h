// Makes a sparse snapshot of what the reports say of one process.
#pragma once

#include <span>

#include "logs/processes.h"
#include "logs/stacks.h"

namespace mpiwhy::logs {

Snapshot snapshot_of(const LoggedProcess& process, std::span<const LogFile> files,
                     ImageStore& images);

// Gives each clue to the processes that it may explain. `snapshots` begin with those of
// `processes`; a clue that shows a failure by itself may add one.
void hand_out_clues(std::span<const Clue> clues, std::span<const LoggedProcess> processes,
                    std::span<const LogFile> files, std::vector<Snapshot>& snapshots);

}  // namespace mpiwhy::logs
