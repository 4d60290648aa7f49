// Each process and each absent rank of a job, with the state that the page colours it by.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

enum class RankState : std::uint8_t {
  kEnded,
  kStopped,
  kLock,
  kGpu,
  kRunning,
  kAsleep,
  kMessage,
  kCollective,
  kUnknown,
};

// Its class in page.css.
std::string_view class_of(RankState state);

// Its letter, for readers who cannot tell the colours apart.
std::string_view letter_of(RankState state);

struct Activity {
  RankState state = RankState::kUnknown;
  std::string words;  // fits one rank or many: "in MPI_Recv", "computing"
};

Activity activity_of(const Thread& thread);

struct RankEntry {
  const Snapshot* process = nullptr;  // exactly one of these two is set
  const AbsentRank* absent = nullptr;
  std::optional<int> rank;
  Activity activity;
  bool is_blamed = false;
};

// The processes come first, under the indexes that they have in the job.
std::vector<RankEntry> rank_entries(const Diagnosis& job);

}  // namespace mpiwhy
