// Gathers the lines of a log into reports: what one author said of one process. However long the
// log is, they take bounded room.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "logs/awaited_frames.h"
#include "logs/matcher.h"
#include "logs/printed_report.h"

namespace mpiwhy::logs {

// What the prefixes of a line tell.
struct Writer {
  std::optional<int> rank;
  std::optional<int> label;
  int pid = 0;
  std::string_view host;
  std::optional<int> frame_index;
  bool is_tagged = false;
  bool has_own_prefix = false;
  bool is_petsc = false;
};

struct Clue {
  LogClue clue;
  std::optional<int> rank;
  std::optional<int> label;
  std::size_t file = 0;
  std::uint64_t last_line = 0;
};

class Reports {
 public:
  struct Result {
    std::vector<Report> reports;  // in the order of the log
    std::vector<Clue> clues;
    std::size_t dropped = 0;
  };

  void begin_file();
  void next_line() { ++line_; }

  void add(const LineRow& row, const Match& match, const Writer& writer);
  void add_clue(LogClue::Kind kind, std::string_view line, std::string_view number,
                const Writer& writer);
  // A line that fits no row may be a message that a report has announced.
  void add_other(std::string_view line, const Writer& writer) {
    if (line_ < listen_until_) add_message(line, writer);
  }
  void expect_frame(const Writer& writer);

  Result finish();

 private:
  using Pointer = std::shared_ptr<Report>;
  using Open = std::vector<Pointer>;  // of one author and writer, the latest last

  Open& open_for(Author author, const Writer& writer);
  Report* latest(Author author, const Writer& writer);
  Report& begin(Author author, const Writer& writer);
  void retire(const Pointer& report);
  void close(Report* report, const Writer& writer);
  Report* report_lacking(const LineRow& row, const Match& match, const Writer& writer);
  Report* report_for_frame(Author author, const PrintedFrame& frame, std::optional<int> index,
                           const Writer& writer);
  Report* report_for_bare_frame(const PrintedFrame& frame, const Writer& writer);
  void settle_frame(Report& report);
  void settle_all_frames();
  void append_frame(Report* report, PrintedFrame frame, std::optional<int> index, bool is_bare);
  void add_frame(const LineRow& row, const Match& match, const Writer& writer);
  void add_message(std::string_view line, const Writer& writer);
  void add_rank_of_job(const Match& match, const Writer& writer);

  std::size_t files_ = 0;
  std::uint64_t line_ = 0;
  std::uint64_t listen_until_ = 0;  // for an exception, or for the following
  std::uint64_t text_wanted_until_ = 0;
  std::unordered_map<std::uint64_t, Open> open_;
  std::array<std::deque<Pointer>, kAuthorCount> recent_;
  std::vector<Pointer> kept_;
  std::array<std::array<std::size_t, 2>, kAuthorCount> kept_count_{};  // failures, and victims
  std::size_t kept_bytes_ = 0;
  std::size_t dropped_ = 0;
  AwaitedFrames awaited_;
  Pointer last_framed_;
  std::set<std::size_t> files_of_tests_;  // where "N: " is the number of a test

  std::map<std::pair<LogClue::Kind, int>, Clue> clues_;
  std::map<std::string, std::pair<Clue, std::set<int>>> lone_ranks_;  // by what they said
  std::size_t greetings_ = 0;
  bool has_larger_world_ = false;
};

}  // namespace mpiwhy::logs
