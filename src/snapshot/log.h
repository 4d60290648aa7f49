// What only a job log says about a process: its messages, and who reported them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpiwhy {

// A line that bears on the cause, though it does not say that a process ended.
struct LogClue {
  enum class Kind : std::uint8_t {
    kOomKill,
    kAllocationFailed,
    kReallocFailed,
    kPmixStoreFull,
    kPmixStoreFailed,  // as it does for lack of inodes
    kScratchFull,
    kDiskFull,  // any file system
    kLoneRank,  // "rank 0 of 1", from several processes
    kWrongLauncher,
    kMissingMpiSymbol,
    kTwoOpenMps,
    kCudaInUse,
    kCudaStub,
    kKernelCopyFailed,  // the kernel could not read another rank's buffer
    kCancelled,         // by the scheduler
    kTimeLimit,         // which is why it was cancelled
  };

  Kind kind = Kind::kOomKill;
  std::string line;
  std::optional<std::uint64_t> number;  // the bytes asked for, or the processes that said it
  bool is_near = true;                  // to the failure, and not some time before it
};

struct LogFacts {
  std::vector<std::string> reporters;  // who wrote of it: "Open MPI's handler", "srun"
  std::optional<std::string> message;  // its last words
  std::vector<LogClue> clues;
  std::vector<std::string> notes;  // sentences on how far the log can be trusted
  // Into the first thread's frames: the innermost outside the runtimes, MPI and the allocator.
  std::optional<std::size_t> own_frame;
  bool access_was_denied = false;  // the fault's address is mapped
  // The launcher names this rank. It is one of the processes that left a report without a rank.
  bool is_listed_twice = false;
  bool stack_was_dropped = false;  // the log has more stacks than are kept
  // The process was also read, live or from a core. The log then only adds its messages.
  bool adds_to_reading = false;

  const LogClue* clue(LogClue::Kind kind) const;
};

}  // namespace mpiwhy
