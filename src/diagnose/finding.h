// One conclusion of a rule, with its evidence and its fix.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/certainty.h"

namespace mpiwhy {

enum class Severity : std::uint8_t {
  kCause,   // explains this crash or hang
  kHazard,  // wrong, but not shown to be the cause
};

// What a finding is about. Code that treats findings differently goes by this, never by an id.
enum class Subject : std::uint8_t {
  kStack,
  kNullPointer,
  kStrayPointer,
  kHeapMisuse,
  kTwoAllocators,
  kFailedAllocation,
  kLeak,
  kScratch,
  kLibraries,
  kLauncher,
  kCuda,
  kNodes,
  kProcessors,
  kMpiError,
  kProgramError,  // a check, an exception or an instruction of the program's own
  kMachine,       // a node, the network, a GPU or the scheduler
  kEndedRank,
  kSlowRank,
  kThreadDeadlock,
  kRankDeadlock,
};

// The command that would show what this run could not.
struct Rerun {
  std::string purpose;  // "To stop at the bad access itself, run:"
  std::string command;
};

struct Finding {
  Certainty certainty = Certainty::kPossible;
  Severity severity = Severity::kCause;
  // It holds nothing that differs between ranks that failed alike, such as an address.
  std::string summary;
  std::vector<std::string> evidence;  // from the first of the processes
  std::vector<std::string> fix;
  std::vector<std::size_t> processes;  // to blame, as indexes into Job::processes
  std::vector<int> absent_ranks;       // also to blame, but without a snapshot
  std::optional<int> shown_thread;     // the tid, in the first process, whose stack is shown
  int variant = 0;  // tells apart findings of one id that a process may have together

  bool blames_processes = true;  // false if they only waited for the absent ranks

  std::optional<Rerun> rerun;  // A report ends with it.

  // These come from the rule's row in the table.
  std::string_view id;
  Subject subject = Subject::kLibraries;

  bool is_cause() const { return severity == Severity::kCause; }
  std::vector<std::string> fix_and_rerun() const {
    std::vector<std::string> lines = fix;
    if (rerun) lines.push_back(rerun->purpose + " " + rerun->command);
    return lines;
  }
};

}  // namespace mpiwhy
