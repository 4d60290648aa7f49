// The formats that are understood, as tables. A new format is a row here, and a test.
//
// A pattern is RE2's, with two additions. A space stands for any number of them, since mail and
// web pages lose some. {NAME} captures that field in its usual form; (?P<NAME>...) in any other.
// No pattern may tell one digit from another: lines that differ only in digits share their match.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "snapshot/log.h"

namespace mpiwhy::logs {

enum class Field : std::uint8_t {
  kRank,
  kRanks,  // "0-3,8"
  kSize,
  kHost,
  kPid,
  kTid,
  kSignal,  // its number, its name or its description
  kCause,   // si_code, or UCX's words for it
  kAddress,
  kStackPointer,
  kPageFault,  // the processor's error code
  kExit,
  kWaitStatus,
  kAbort,  // the code given to MPI_Abort
  kCall,
  kText,
  kIndex,  // of a frame, or of a thread
  kPc,
  kModule,
  kFunction,
  kOffset,  // from the function if there is one, and otherwise from the module's base
  kFile,
  kLine,
  kCount,
};
inline constexpr std::size_t kFieldCount = static_cast<std::size_t>(Field::kCount) + 1;

struct FieldForm {
  std::string_view name;
  std::string_view pattern;
};
// In the order of the enumeration.
std::span<const FieldForm> field_forms();

// Who wrote a report.
enum class Author : std::uint8_t {
  kOpenMpi,
  kMvapich,
  kUcx,
  kGfortran,
  kIfort,
  kPetsc,
  kFaulthandler,
  kPython,
  kGdb,
  kAtp,
  kKernel,
  kRuntime,  // the C or C++ library, or an allocator, just before it aborts
  kProgram,
  kMpiError,
  // From here on, they tell how a process ended, and are not its own output.
  kMpiAbort,
  kMpirun,
  kHydra,
  kSrun,
  kPals,
  kShell,
  kOomKiller,
  kHydraSummary,
};
inline constexpr std::size_t kAuthorCount = static_cast<std::size_t>(Author::kHydraSummary) + 1;

std::string_view name_of(Author author);
constexpr bool is_launcher(Author author) { return author >= Author::kMpiAbort; }

struct PrefixRow {
  enum class Kind : std::uint8_t {
    kIgnored,     // a time stamp
    kTag,         // a rank's output follows; it comes again wherever that was cut
    kRank,        // the same, only at the start of a line
    kProcess,     // written by the process itself, wherever the line has got to
    kLabel,       // "N: ", a rank or the number of a test; after kProcess, a frame's index
    kHydraLabel,  // "[N] ", a rank; after kProcess, a frame's index
    kFrameIndex,
  };

  Kind kind;
  std::string_view pattern;
  std::string_view keyword;  // if it can come in the middle of a line
  bool is_petsc = false;
};
std::span<const PrefixRow> prefix_rows();

struct LineRow {
  enum class Step : std::uint8_t {
    kBegin,      // a report
    kBeginText,  // one whose message is on the next lines
    kAdd,        // to the report; it begins one if the start of the log was cut off
    kAddText,
    kContinue,  // the same, but it means nothing on its own
    kMoreWords,
    kFrame,
    kBareFrame,  // it may be the tail of a wrapped line, and says nothing of its author
    kPlace,      // of the last frame
    kThread,
    kCurrentThread,
    kChain,  // the next traceback is the same process's
    kEnd,
    kRankOfJob,  // "rank 0 of 4"
    kCtest,
  };

  Author author;
  Step step;
  std::string_view keyword;  // only lines that hold it are tried; a cheap pattern
  std::string_view pattern;
};
// The match that starts first counts, and of several the first row.
std::span<const LineRow> line_rows();

// A line can be a clue as well as a part of a report. The first row that fits counts.
struct ClueRow {
  LogClue::Kind kind;
  std::string_view keyword;
  std::string_view pattern;  // if the keyword is not enough
};
std::span<const ClueRow> clue_rows();

// From "11", "SIGSEGV" or "Segmentation fault". 0 if it names none.
int signal_in(std::string_view text);

// One that comes from outside, and shows no fault of the process that gets it.
bool is_sent_signal(int signal);

}  // namespace mpiwhy::logs
