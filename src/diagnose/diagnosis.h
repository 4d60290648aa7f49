// A job, with what the rules conclude from it. All reports are made from this.
#pragma once

#include "snapshot/job.h"

namespace mpiwhy {

enum class Severity : std::uint8_t {
  kCause,   // explains this crash or hang
  kHazard,  // wrong, but not shown to be the cause
};

struct Finding {
  std::string id;
  Certainty certainty = Certainty::kPossible;
  Severity severity = Severity::kCause;
  std::string summary;
  std::vector<std::string> evidence;  // from the first of the processes
  std::vector<std::string> fix;
  std::vector<std::size_t> processes;  // those to blame, as indexes into Job::processes
  std::vector<int> absent_ranks;       // and those to blame that have no process
  std::optional<int> shown_thread;     // of the first process: the one whose stack tells most
};

// Processes that died the same way, in the same place.
struct Death {
  std::vector<std::size_t> processes;
  std::optional<std::size_t> cause;  // into Job::findings
  std::string allocator_verdict;     // whether an allocator is at fault, unless the cause says so
};

// Ranks that are blocked in the same MPI call, for the same ranks.
struct RankWait {
  std::vector<std::size_t> processes;
  std::string sentence;  // "Ranks 0,2-3 wait in MPI_Allreduce for rank 1."
  std::string call;
  std::string whom;          // completes "they wait for ..."
  std::vector<int> awaited;  // ranks of their job; none if any will do, or if it is unknown
  bool needs_all = true;
  bool is_guessed = false;
};

struct Diagnosis : Job {
  std::vector<Finding> findings;  // most important first
  std::vector<Death> deaths;
  std::vector<RankWait> waits;

  std::vector<int> ranks_to_blame(const Finding& finding) const;
  bool has_cause() const;
};

}  // namespace mpiwhy
