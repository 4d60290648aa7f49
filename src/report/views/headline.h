// The words for who failed, how and where.
#pragma once

#include <string>
#include <vector>

#include "snapshot/job.h"

namespace mpiwhy {

// "Rank 1 of 4 (pid 4711 on node07)", "Ranks 0-3 of 4", "Process 4711".
std::string subject(const Job& job, const std::vector<std::size_t>& processes);

// Completes the subject: "died of SIGSEGV inside free()". For a process that has failed, or that
// only a log shows.
std::string fate(const Snapshot& process, bool is_plural);

// Both together, for processes that ended alike.
std::string headline(const Job& job, const std::vector<std::size_t>& processes);

// A log has a message about its job, but no report of this process's end.
bool is_only_clue(const Snapshot& process);

}  // namespace mpiwhy
