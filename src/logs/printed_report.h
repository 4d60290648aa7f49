// A report: what one author printed about one process.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "logs/matcher.h"
#include "logs/page_faults.h"

namespace mpiwhy::logs {

// What the prefixes of a line tell of the process that wrote it.
struct Writer {
  std::optional<int> rank;
  std::optional<int> label;  // "N: ", which is a rank unless it proves to be the number of a test
  int pid = 0;
  std::string_view host;
  std::optional<int> frame_index;
  const Author* author = nullptr;  // if the last prefix is an author's
  bool is_tagged = false;          // by the launcher
  bool has_own_prefix = false;     // the text follows directly on the author's prefix

  std::optional<int> stream() const { return rank ? rank : label; }
};

struct LogPosition {
  std::size_t file = 0;
  std::uint64_t line = 0;  // counted through all files
};

// Lines further apart than this do not belong to one message.
inline constexpr std::uint64_t kMaxLinesToMessage = 200;
inline constexpr std::size_t kMaxMessageBytes = 600;
inline std::string_view bounded(std::string_view text) { return text.substr(0, kMaxMessageBytes); }

struct PrintedFrame {
  std::string module;
  std::string function;  // mangled
  std::string file;
  std::optional<std::uint64_t> pc;
  std::optional<std::uint64_t> offset;  // as Field::kOffset
  int line = 0;
  bool has_unsure_owner = false;  // it fits another process equally well
};

struct PrintedStack {
  std::vector<PrintedFrame> frames;  // in the order of the log
  std::optional<int> first_index;
  std::optional<int> last_index;
  std::optional<int> number;  // GDB's number for the thread
  int tid = 0;
  bool is_current = false;
  bool is_cut = false;
};

struct Report {
  const Author* author = nullptr;
  std::size_t file = 0;
  std::uint64_t first_line = 0;  // counted through all files
  std::uint64_t last_line = 0;

  std::optional<int> rank;
  std::optional<int> label;
  std::string ranks;
  std::optional<int> size;
  std::string host;
  int pid = 0;
  int tid = 0;
  std::optional<int> thread_number;

  int signal = 0;
  std::optional<int> signal_code;
  std::optional<std::uint64_t> address;
  std::optional<std::uint64_t> stack_pointer;
  std::optional<PageFault> page_fault;
  Ending ending = Ending::kUnknown;
  std::optional<int> exit_code;
  std::optional<int> abort_code;
  std::string command;  // that a shell names
  std::string call;
  std::string text;
  std::string more_text;
  std::string all_lines;        // of an MPI error
  std::string first_exception;  // of a Python chain that ends in `text`
  std::string source_file;
  int source_line = 0;
  std::vector<PrintedStack> stacks;

  bool has_heading = false;
  bool stack_was_dropped = false;
  bool is_recent = true;  // among the last few of its author, which are always kept
  int lines_wanted = 0;   // of its message
  std::size_t bytes = 0;  // of its stacks
};

inline std::span<const PrintedFrame> frames_of(const Report& report) {
  if (report.stacks.empty()) return {};
  return report.stacks.back().frames;
}

void take_fields(Report& report, const Match& match);
// Whether the report has such a line already, so that this line is about another process.
bool has_fields_of(const Report& report, const Match& match);
// For a line that is no frame of a stack, but says where the fault was.
void take_faulting_frame(Report& report, const Match& match);

PrintedFrame frame_in(const Match& match);

}  // namespace mpiwhy::logs
