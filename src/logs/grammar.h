// The formats that are understood, as tables. A new format is a few rows in grammar.cpp and a test.
//
// A pattern is RE2's, with two additions. A space stands for any number of spaces, since mail and
// web pages lose some. {NAME} captures that field in its usual form; (?P<NAME>...) in any other.
// A pattern may name particular digits, as in "errno = 14". Keep such digits out of keywords and
// prefixes where you can: there they turn the matcher's cache off.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "logs/author.h"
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
  kPageFault,  // x86-64's error code
  kSyndrome,   // AArch64's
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

struct PrefixRow {
  enum class Kind : std::uint8_t {
    kIgnored,     // a time stamp
    kTag,         // a rank's output follows; it comes again wherever that was cut
    kRank,        // the same, only at the start of a line
    kProcess,     // written by the process itself, wherever the line has got to
    kLabel,       // "N: ", a rank or the number of a test; after kProcess, a frame's index
    kTightLabel,  // "N:" with no space; the pattern also takes in the letter that follows
    kHydraLabel,  // "[N] ", a rank; after kProcess, a frame's index
    kFrameIndex,
  };

  Kind kind;
  std::string_view pattern;
  std::string_view keyword;        // if it can come in the middle of a line
  const Author* author = nullptr;  // of a kProcess prefix
};
std::span<const PrefixRow> prefix_rows();

struct LineRow {
  enum class Step : std::uint8_t {
    kBegin,      // begins a report
    kBeginText,  // begins a report whose message is on the next lines
    kAdd,        // adds to the open report, or begins one if the start of the log was cut off
    kAddText,    // the same, and the message is on the next lines
    kContinue,   // adds to the open report, and means nothing without one
    kMoreText,   // adds a detail to the message
    kEndText,    // the lines that follow are no part of the message
    kFrame,
    kBareFrame,  // may be the tail of a wrapped line; its prefix, if any, tells the author
    kPlace,      // the file or the module of the last frame
    kThread,     // begins a thread's stack; {text} is captured for the thread that failed
    kCurrentThread,
    kChain,  // the last exception was caught, and another traceback follows; {text} if it only
             // wraps that
    kEnd,
    kEndWithPid,  // the last line, whose prefix is that of the process itself
    kRankOfJob,   // "rank 0 of 4"
    kCtest,       // shows that "N: " is the number of a test
  };

  const Author& author;
  Step step;
  std::string_view keyword;  // only lines that hold it are tried; a cheap pattern
  std::string_view pattern;
  Ending ending = author.ending;
};
// The match that starts first counts, and among equals the first row.
std::span<const LineRow> line_rows();

// A line can be a clue as well as a part of a report. The first row that fits counts.
struct ClueRow {
  LogClue::Kind kind;
  std::string_view keyword;
  std::string_view pattern;  // if the keyword is not enough; {text} is quoted in place of the line
  std::optional<LogClue::Kind> implies;
};
std::span<const ClueRow> clue_rows();

// Errors that a job may print long before its end, and that fit no row. The lines around are kept.
std::string_view notable_keyword();

// From "11", "SIGSEGV" or "Segmentation fault". 0 if it names none.
int signal_in(std::string_view text);

// si_code, from its number or from UCX's words for it.
std::optional<int> signal_code_in(std::string_view text);

// Whether the signal comes from outside, and so shows no fault of the process that gets it.
bool is_sent_signal(int signal);

}  // namespace mpiwhy::logs
