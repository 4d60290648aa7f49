// Which job each process that was read belongs to, and which of that job's ranks are not there.
#pragma once

#include <optional>
#include <vector>

#include "base/rank_set.h"
#include "snapshot/job.h"

namespace mpiwhy {

// Cores may repeat a rank: its children inherit its variables, and some launchers give a job no
// name. A rank that shows no size gets that of its job.
void tell_jobs_apart(std::vector<Snapshot>& processes);

// Each node lists the ranks that it lacks. Keeps the ranks that no node has read, once each, in
// order.
void merge_absent_ranks(Job& job);

// Ranks that are absent for the same reason share a note.
std::vector<Unread> absent_rank_notes(const Job& job, const std::optional<RankSet>& wanted);

// Notes on the ranks that wait, or may wait, in a runtime whose operations we do not read.
std::vector<Unread> unread_wait_notes(const Job& job);

}  // namespace mpiwhy
