// What the reader needs to know of a program that writes reports into a log. The authors are
// defined in grammar.cpp and have no names outside it, so the reader can go only by these columns.
#pragma once

#include <cstdint>
#include <string_view>

namespace mpiwhy::logs {

// How a process ended, where a signal or an exit code does not say it.
enum class Ending : std::uint8_t {
  kUnknown,
  kMpiAbort,
  kMpiError,
  kNoFinalize,
  kOomKill,
  kExit,
  kNone,  // the report is a warning
};

struct Author {
  enum class Role : std::uint8_t {
    kProgram,        // or a library, while the process runs
    kSignalHandler,  // has caught the signal that it reports
    kAborter,        // a library that calls abort() after its message
    kKernel,         // names the thread that faulted, and not its process
    kLauncher,       // or anything else that tells only how a process ended
  };
  // Whether the prefixes of the author's lines are those of the process that it reports on.
  enum class Prefix : std::uint8_t {
    kUnrelated,
    kRank,  // the host and the pid may be the launcher's, which prints for the rank
    kRankAndPid,
  };
  enum class AfterSignal : std::uint8_t { kDies, kExits, kCallsMpiAbort, kExitsOrAborts };
  // Decides how the signal handler's frames are found.
  enum class Frames : std::uint8_t {
    kGlibc,        // as backtrace_symbols() has them: a module, an offset and an address
    kOwnTable,     // modules by a short name, and no offsets
    kNoModules,    // and each address less one
    kFromOutside,  // the author is not on the stack, and prints one process at a time
  };
  struct Limit {
    std::size_t size = 0;  // 0 if there is none
    std::string_view note;
  };

  std::string_view name;
  Role role = Role::kProgram;
  Prefix prefix = role == Role::kLauncher ? Prefix::kUnrelated : Prefix::kRankAndPid;
  Ending ending = Ending::kUnknown;
  AfterSignal after_signal = AfterSignal::kDies;

  bool prints_pid_on_each_line = false;
  bool looks_like_output = false;      // its lines count only after its prefix or its heading
  bool heading_is_harmless = false;    // a failure also has a message, a stack or an exit code
  bool repeats_other_reports = false;  // so its report counts only if the log has no other
  bool heading_names_first_failure = false;  // its other reports are of ranks that failed later
  bool lists_victims = false;       // it reports the ranks that it has killed like any other
  bool guesses_signal = false;      // it names a fault, which may have raised another signal
  bool may_be_caught = false;       // the program may go on after the error
  bool checks_at_run_time = false;  // a language's runtime, whose message is of a failed check
  int message_lines = 0;            // the most that follow a line which announces a message

  Frames frames = Frames::kGlibc;
  int first_index_after_handler = 0;  // a stack that begins later has lost the faulting frame
  bool prints_python = false;
  bool prints_outermost_first = false;
  bool ends_with_exception = false;
  bool guesses_names = false;  // code without source lines is named after the nearest symbol
  Limit max_frames;
  Limit max_name_length;
  std::string_view stack_note;  // on the stack that it prints for a signal
  std::string_view sole_note;   // for when no other author reports on the process

  constexpr bool is_launcher() const { return role == Role::kLauncher; }
};

}  // namespace mpiwhy::logs
