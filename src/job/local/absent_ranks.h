// Which job each process that was read belongs to, and which of that job's ranks are not there.
#pragma once

#include <optional>
#include <vector>

#include "base/rank_set.h"
#include "snapshot/job.h"

namespace mpiwhy {

// Cores may repeat a rank: its children have its variables, and a job may bear no mark.
void tell_jobs_apart(std::vector<Snapshot>& processes);

// Nodes each list the ranks that they lack. This keeps those that nobody has read, once, in order.
void merge_absent_ranks(Job& job);

// Ranks that are absent for the same reason share a note.
std::vector<Unread> absent_rank_notes(const Job& job, const std::optional<RankSet>& wanted);

// For the ranks that wait, or may wait, in something whose operations are not read.
std::vector<Unread> unread_wait_notes(const Job& job);

}  // namespace mpiwhy
