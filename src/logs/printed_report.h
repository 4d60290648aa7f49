// What one author said of one process in a log.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "logs/grammar.h"

namespace mpiwhy::logs {

struct PrintedFrame {
  std::string module;
  std::string function;  // mangled
  std::string file;
  std::optional<std::uint64_t> pc;
  std::optional<std::uint64_t> offset;  // as Field::kOffset
  int line = 0;
  bool may_be_anothers = false;  // two processes were at the same step
};

struct PrintedStack {
  std::vector<PrintedFrame> frames;  // in the order of the log
  std::optional<int> first_index;
  std::optional<int> last_index;
  std::optional<int> number;  // GDB's, of the thread
  int tid = 0;
  bool is_current = false;
  bool is_cut = false;
};

struct Report {
  Author author = Author::kProgram;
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
  std::optional<std::uint64_t> page_fault;
  std::optional<int> exit_code;
  std::optional<int> abort_code;
  std::string call;
  std::string text;
  std::string more_text;
  std::string source_file;
  int source_line = 0;
  std::vector<PrintedStack> stacks;

  bool has_heading = false;
  bool stack_was_dropped = false;
  bool is_recent = true;
  int lines_wanted = 0;  // of its message
  std::size_t bytes = 0;
};

inline std::span<const PrintedFrame> frames_of(const Report& report) {
  if (report.stacks.empty()) return {};
  return report.stacks.back().frames;
}

}  // namespace mpiwhy::logs
