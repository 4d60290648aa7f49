// Each process and each absent rank of a job, with the state that the page colours it by.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy::html {

enum class State : std::uint8_t {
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
std::string_view class_of(State state);

// What stands for it where colours cannot be told apart.
std::string_view letter_of(State state);

struct Doing {
  State state = State::kUnknown;
  std::string words;  // of one or of many: "in MPI_Recv", "computing"
};

Doing doing_of(const Thread& thread);

struct Member {
  const Snapshot* process = nullptr;  // or else
  const AbsentRank* absent = nullptr;
  std::optional<int> rank;
  Doing doing;
  bool is_blamed = false;
};

// The processes come first, under the indexes that they have in the job.
std::vector<Member> members_of(const Diagnosis& job);

// A cause does. So does a hazard that holds the others up, where no cause is known.
bool explains_failure(const Diagnosis& job, const Finding& finding);

}  // namespace mpiwhy::html
