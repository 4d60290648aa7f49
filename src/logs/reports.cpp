#include "logs/reports.h"

#include <algorithm>
#include <cctype>
#include <csignal>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"

namespace mpiwhy::logs {
namespace {

using Step = LineRow::Step;

// The first reports of each author are kept, and the last.
constexpr std::size_t kFirstKept = 4096;
constexpr std::size_t kLastKept = 8;
constexpr std::size_t kMaxKept = 3 * kFirstKept;
constexpr std::size_t kStackBytesKept = 5 << 20;
constexpr std::size_t kStackBytesOfReport = 256 << 10;
constexpr std::size_t kMaxInterleaved = 256;
constexpr std::size_t kFramesReserved = 7;
constexpr std::size_t kLongestMessage = 600;
constexpr std::size_t kMaxClues = 4096;
constexpr std::size_t kMaxGreetings = 4096;
constexpr std::uint64_t kLinesApart = 20000;  // so many lines later, a report has ended
constexpr std::uint64_t kLinesToMessage = 200;
constexpr int kLinesOfMessage = 4;

std::uint64_t key_of(Author author, std::optional<int> rank, int pid) {
  // Nobody prefixes every line of a launcher's or an MPI error's report alike.
  if (author != Author::kOpenMpi) pid = 0;
  return (static_cast<std::uint64_t>(rank.value_or(-1) + 1U) << 32U) ^
         (static_cast<std::uint64_t>(pid) << 5U) ^ static_cast<std::uint64_t>(author);
}

std::optional<int> stream_of(const Writer& writer) {
  return writer.rank ? writer.rank : writer.label;
}

std::string_view bounded(std::string_view text) { return text.substr(0, kLongestMessage); }

// Hydra prints the status as wait() gave it. Some versions print an exit code as it is, so only
// the signals that end jobs are taken for signals.
void take_wait_status(Report& report, int status) {
  constexpr std::array kUsual = {SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV, SIGTERM};
  if (status < 256 && contains(kUsual, status % 128)) {
    report.signal = status % 128;
  } else {
    report.exit_code = status < 256 ? status : status / 256;
  }
}

int signal_code_in(std::string_view words) {
  if (const auto number = parse_int(words)) return *number;
  if (words.find("permissions") != std::string_view::npos) return SEGV_ACCERR;
  if (words.find("kernel") != std::string_view::npos) return SI_KERNEL;
  const bool was_sent = words.find("kill") != std::string_view::npos || words.starts_with("Sent");
  if (was_sent) return SI_USER;
  return SEGV_MAPERR;
}

void take_fields(Report& report, const Match& match) {
  const auto take = [&](Field field, auto& target) {
    // NOLINTNEXTLINE(bugprone-optional-value-conversion): only some targets are optional.
    if (const auto number = match.number(field)) target = *number;
  };
  const auto take_hex = [&](Field field, auto& target) {
    if (!match[field].empty()) target = Match::hex_in(match[field]);
  };
  const auto take_text = [&](Field field, std::string& target) {
    if (!match[field].empty()) target = bounded(match[field]);
  };
  // Open MPI may print garbage for the rank.
  if (const auto rank = match.number(Field::kRank); rank && *rank < kLargestJob) report.rank = rank;
  take(Field::kSize, report.size);
  take(Field::kPid, report.pid);
  take(Field::kTid, report.tid);
  take(Field::kIndex, report.thread_number);
  take(Field::kExit, report.exit_code);
  take(Field::kAbort, report.abort_code);
  take(Field::kLine, report.source_line);
  take_hex(Field::kAddress, report.address);
  take_hex(Field::kStackPointer, report.stack_pointer);
  take_hex(Field::kPageFault, report.page_fault);
  take_text(Field::kHost, report.host);
  take_text(Field::kCall, report.call);
  take_text(Field::kText, report.text);
  take_text(Field::kFile, report.source_file);
  if (!match[Field::kRanks].empty())
    report.ranks = match[Field::kRanks].substr(0, 4 * kLongestMessage);
  if (!match[Field::kSignal].empty()) report.signal = signal_in(match[Field::kSignal]);
  if (!match[Field::kCause].empty()) report.signal_code = signal_code_in(match[Field::kCause]);
  if (const auto status = match.number(Field::kWaitStatus)) take_wait_status(report, *status);
}

// Whether the report has had this line already, so that it is another process's.
bool has_fields_of(const Report& report, const Match& match) {
  const auto both = [&](Field field, bool is_set) { return is_set && !match[field].empty(); };
  const bool has_end = report.signal != 0 || report.exit_code;
  return both(Field::kSignal, has_end) || both(Field::kExit, has_end) ||
         both(Field::kWaitStatus, has_end) || both(Field::kPid, report.pid != 0) ||
         both(Field::kCause, report.signal_code.has_value()) ||
         both(Field::kAddress, report.address.has_value()) ||
         both(Field::kAbort, report.abort_code.has_value()) ||
         both(Field::kSize, report.size.has_value()) ||
         both(Field::kText, !report.text.empty() || report.signal != 0);
}

PrintedFrame frame_in(const Match& match) {
  return {std::string(match[Field::kModule]), std::string(match[Field::kFunction]),
          std::string(match[Field::kFile]),   match.hex(Field::kPc),
          match.hex(Field::kOffset),          match.number(Field::kLine).value_or(0)};
}

// "ValueError: text", "pkg.mod.Oops" or "socket.timeout: text", and not a line of source.
bool names_exception(std::string_view line) {
  const std::size_t end = std::find_if(line.begin(), line.end(),
                                       [](char c) {
                                         return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') &&
                                                (c < '0' || c > '9') && c != '_' && c != '.';
                                       }) -
                          line.begin();
  const bool has_text = line.substr(end).starts_with(':');
  if (end == 0 || (end < line.size() && !has_text) || std::isdigit(line[0]) != 0) return false;
  const std::size_t last = line.rfind('.', end - 1) + 1;
  if (last + 1 >= end) return false;
  return (std::isupper(line[last]) != 0 && std::islower(line[end - 1]) != 0) ||
         (last != 0 && has_text);
}

// Processes that greet alike differ only in their pid and their host.
std::string without_pid_and_host(std::string_view line) {
  constexpr std::array kBefore = {"pid", "PID", "on", "host", "node", "processor", "hostname"};
  std::string rest;
  bool skip = false;
  for (const std::string_view word : split(line, " \t,:=()[]")) {
    if (!skip) rest += word;
    skip = contains(kBefore, word);
  }
  return rest;
}

}  // namespace

void Reports::begin_file() {
  ++files_;
  open_.clear();
  settle_all_frames();
  last_framed_.reset();
}

Reports::Open& Reports::open_for(Author author, const Writer& writer) {
  static Open none;
  const auto found = open_.find(key_of(author, stream_of(writer), writer.pid));
  return found != open_.end() ? found->second : none;
}

Report* Reports::latest(Author author, const Writer& writer) {
  const Open& open = open_for(author, writer);
  return !open.empty() && line_ - open.back()->last_line < kLinesApart ? open.back().get()
                                                                       : nullptr;
}

Report& Reports::begin(Author author, const Writer& writer) {
  const auto report = std::make_shared<Report>();
  report->author = author;
  report->file = files_ - 1;
  report->first_line = report->last_line = line_;
  report->label = writer.label;
  // A launcher's words are about any process, whoever passes them on.
  if (!is_launcher(author) || author == Author::kMpiAbort || author == Author::kShell) {
    report->rank = writer.rank;
    // Open MPI has mpirun print its errors, under mpirun's host and pid.
    if (author != Author::kMpiError && author != Author::kMpiAbort) {
      report->host = bounded(writer.host);
      report->pid = writer.pid;
    }
  } else if (writer.label) {
    files_of_tests_.insert(report->file);
  }

  auto& recent = recent_.at(static_cast<std::size_t>(author));
  if (recent.size() == kLastKept) {
    retire(recent.front());
    recent.pop_front();
  }
  recent.push_back(report);
  if (open_.size() > 2 * kMaxKept) open_.clear();
  Open& open = open_[key_of(author, stream_of(writer), writer.pid)];
  // Only where nothing tells the writers apart can several be at work. If there are ever more,
  // they have come one after the other.
  const bool is_one_writer = writer.rank || writer.pid != 0;
  if (is_one_writer || (!open.empty() && line_ - open.back()->last_line > kLinesToMessage))
    open.clear();
  if (!open.empty() && (open.size() == kMaxInterleaved || (dropped_ != 0 && open.size() > 1)))
    open.erase(open.begin(), open.end() - 1);
  open.push_back(report);
  return *report;
}

void Reports::retire(const Pointer& report) {
  report->is_recent = false;
  std::size_t& count = kept_count_.at(static_cast<std::size_t>(report->author))
                           .at(is_sent_signal(report->signal) ? 1 : 0);
  const bool has_room = count < kFirstKept && kept_.size() < kMaxKept;
  if (has_room) {
    ++count;
    kept_.push_back(report);
  } else {
    ++dropped_;
  }
  if (has_room && kept_bytes_ + report->bytes <= kStackBytesKept) {
    kept_bytes_ += report->bytes;
  } else {
    report->stack_was_dropped = !has_room || !report->stacks.empty();
    report->stacks = std::vector<PrintedStack>();
  }
}

void Reports::close(Report* report, const Writer& writer) {
  if (report == nullptr) return;
  const auto is_it = [&](const Pointer& each) { return each.get() == report; };
  settle_frame(*report);
  const auto open = open_.find(key_of(report->author, stream_of(writer), writer.pid));
  if (open == open_.end()) return;
  std::erase_if(open->second, is_it);
  // A rank may well report again, but a pid will not.
  if (open->second.empty() && writer.pid != 0) open_.erase(open);
}

Report* Reports::report_lacking(const LineRow& row, const Match& match, const Writer& writer) {
  if (latest(row.author, writer) == nullptr) return nullptr;
  const Open& open = open_for(row.author, writer);
  const auto tid = match.number(Field::kTid);
  const auto found = std::find_if(open.rbegin(), open.rend(), [&](const Pointer& each) {
    return tid ? each->tid == tid || each->tid == 0 : !has_fields_of(*each, match);
  });
  return found != open.rend() ? found->get() : nullptr;
}

void Reports::add(const LineRow& row, const Match& match, const Writer& writer) {
  Report* report = nullptr;
  switch (row.step) {
    case Step::kBegin:
    case Step::kBeginText:
      if (row.step == Step::kBeginText && row.author == Author::kPetsc) {
        // After a signal, PETSc goes on to report it as an error.
        const Report* earlier = latest(row.author, writer);
        if (!writer.is_petsc || (earlier != nullptr && earlier->signal != 0)) return;
      }
      report = &begin(row.author, writer);
      report->has_heading = true;
      break;
    case Step::kAdd:
    case Step::kAddText:
      report = report_lacking(row, match, writer);
      if (report == nullptr || (row.step == Step::kAddText && report->lines_wanted != 0))
        report = &begin(row.author, writer);
      report->has_heading = report->has_heading || row.step == Step::kAddText;
      break;
    case Step::kContinue:
      report = report_lacking(row, match, writer);
      // Before MPI_Init has ended, each process speaks for itself.
      if (report != nullptr && match.text.starts_with("Local abort")) {
        report->pid = writer.pid;
        report->host = bounded(writer.host);
        return close(report, writer);
      }
      break;
    case Step::kMoreWords:
      report = latest(row.author, writer);
      if (report != nullptr) {
        // MPICH's error stack begins with the call, by the name that the program used.
        const std::string_view words = match[Field::kText];
        if (report->more_text.empty() && words.starts_with("MPI_"))
          report->call = bounded(words.substr(0, words.find('(')));
        report->more_text = bounded(words);
      }
      return;
    case Step::kFrame:
    case Step::kBareFrame: return add_frame(row, match, writer);
    case Step::kPlace:
      if (last_framed_ && line_ - last_framed_->last_line < kLinesToMessage) {
        Report* own = latest(last_framed_->author, writer);
        report = stream_of(writer) && own != nullptr ? own : last_framed_.get();
        if (frames_of(*report).empty() || report->stacks.back().is_cut) return;
        PrintedFrame& frame = report->stacks.back().frames.back();
        if (!frame.file.empty() || !frame.module.empty()) return;
        frame.file = bounded(match[Field::kFile]);
        frame.line = match.number(Field::kLine).value_or(0);
        frame.module = bounded(match[Field::kModule]);
      }
      return;
    case Step::kThread:
      report = latest(row.author, writer);
      // Each process has one current thread, so a second one is another's.
      if (report != nullptr && !match[Field::kText].empty()) {
        const auto is_current = [](const PrintedStack& each) { return each.is_current; };
        const Pointer* lacking = find_first(open_for(row.author, writer), [&](const Pointer& each) {
          return std::none_of(each->stacks.begin(), each->stacks.end(), is_current);
        });
        report = lacking != nullptr ? lacking->get() : nullptr;
      }
      if (report == nullptr) report = &begin(row.author, writer);
      report->last_line = line_;
      if (report->bytes >= kStackBytesOfReport || report->stack_was_dropped) return;
      report->bytes += sizeof(PrintedStack);
      report->stacks.push_back({.number = match.number(Field::kIndex),
                                .tid = match.number(Field::kTid).value_or(0),
                                .is_current = !match[Field::kText].empty()});
      return;
    case Step::kCurrentThread: report = latest(row.author, writer); break;
    case Step::kChain:
      // The exception before was caught, and the next one takes its place.
      if (auto& recent = recent_.at(static_cast<std::size_t>(row.author)); !recent.empty()) {
        const auto caught = std::find_if(recent.rbegin(), recent.rend(), [&](const Pointer& each) {
          return !each->text.empty() && each->rank == writer.rank && each->label == writer.label;
        });
        if (caught != recent.rend()) recent.erase(std::next(caught).base());
      }
      return;
    case Step::kEnd: return close(latest(row.author, writer), writer);
    case Step::kRankOfJob: return add_rank_of_job(match, writer);
    case Step::kCtest: files_of_tests_.insert(files_ - 1); return;
  }
  if (report == nullptr) return;
  report->last_line = line_;
  take_fields(*report, match);
  if (row.author == Author::kKernel) report->stacks = {{.frames = {frame_in(match)}}};
  if (row.step == Step::kBeginText || row.step == Step::kAddText) {
    report->lines_wanted = row.author == Author::kPetsc ? 1 : kLinesOfMessage;
    listen_until_ = text_wanted_until_ = line_ + kLinesToMessage;
  }
}

void Reports::expect_frame(const Writer& writer) {
  if (writer.pid == 0) return;
  if (latest(Author::kOpenMpi, writer) == nullptr) {
    if (!writer.frame_index) return;
    begin(Author::kOpenMpi, writer);
  }
  const Pointer& report = open_for(Author::kOpenMpi, writer).back();
  if (report->stacks.empty() && !report->has_heading && !report->stack_was_dropped)
    report->stacks.push_back({.first_index = writer.frame_index});
  settle_frame(*report);
  if (awaited_.size() == kMaxInterleaved) settle_all_frames();
  awaited_.expect(report);
}

void Reports::settle_frame(Report& report) {
  if (auto frame = awaited_.settle(report))
    append_frame(&report, std::move(*frame), std::nullopt, true);
}

void Reports::settle_all_frames() {
  while (!awaited_.empty()) settle_frame(*awaited_.oldest());
}

Report* Reports::report_for_bare_frame(const PrintedFrame& frame, const Writer& writer) {
  if (writer.has_own_prefix && writer.pid == 0) {
    Report* report = latest(Author::kMvapich, writer);
    return report != nullptr ? report : &begin(Author::kMvapich, writer);
  }
  if (writer.has_own_prefix) {
    if (latest(Author::kOpenMpi, writer) == nullptr) begin(Author::kOpenMpi, writer);
    expect_frame(writer);
  }
  if (const auto owner = awaited_.offer(frame, stream_of(writer))) {
    last_framed_ = *owner;
    return owner->get();
  }
  // glibc, or a handler of the program's own, prints frames without any prefix.
  Report* report = latest(Author::kRuntime, writer);
  return report != nullptr && line_ - report->last_line < kLinesToMessage
             ? report
             : &begin(Author::kRuntime, writer);
}

Report* Reports::report_for_frame(Author author, const PrintedFrame& frame,
                                  std::optional<int> index, const Writer& writer) {
  Report* const last = latest(author, writer);
  if (last == nullptr) {
    // Those have no mark of their own, and could be anybody's output.
    const bool needs_heading =
        author == Author::kAtp || (author == Author::kPetsc && !writer.is_petsc);
    return needs_heading ? nullptr : &begin(author, writer);
  }
  const Open& open = open_for(author, writer);
  if (author == Author::kGdb || open.size() == 1) return last;
  Report* best = nullptr;
  if (index) {
    for (const Pointer& each : open) {
      const bool is_next = each->stacks.empty() ? *index <= 1 && !each->stack_was_dropped
                                                : each->stacks.back().last_index == *index - 1;
      const auto weight = [&](const Report& report) {
        return std::pair(distance(report, frame), line_ - report.last_line);
      };
      if (is_next && (best == nullptr || weight(*each) < weight(*best))) best = each.get();
    }
    return best != nullptr ? best : last;
  }
  // Without an index: ranks that fail together mostly fail alike, so a frame that another has
  // printed at this depth belongs to one that has yet to get there.
  const Report* leader = last_framed_ && last_framed_->author == author ? last_framed_.get() : last;
  for (const Pointer& each : open) {
    if (frames_of(*each).size() > frames_of(*leader).size()) leader = each.get();
  }
  const auto ahead = frames_of(*leader);
  for (const Pointer& each : open) {
    const std::size_t depth = frames_of(*each).size();
    if (depth < ahead.size() && ahead[depth].line == frame.line &&
        ahead[depth].function == frame.function && ahead[depth].pc == frame.pc)
      return each.get();
  }
  // Otherwise it goes on from the last frame, unless a new report has begun since.
  const bool goes_on = last_framed_ && contains(open, last_framed_) &&
                       (last_framed_->last_line > last->last_line || !frames_of(*last).empty());
  return goes_on ? last_framed_.get() : last;
}

void Reports::add_frame(const LineRow& row, const Match& match, const Writer& writer) {
  PrintedFrame frame = frame_in(match);
  const bool is_bare = row.step == Step::kBareFrame;
  auto index = is_bare ? writer.frame_index : match.number(Field::kIndex);
  if (is_bare && frame.module.empty() && !writer.has_own_prefix && awaited_.empty()) return;
  Report* report = is_bare ? report_for_bare_frame(frame, writer)
                           : report_for_frame(row.author, frame, index, writer);
  if (report == nullptr) return;
  if (is_bare && !awaited_.empty()) index.reset();  // It may be another process's.
  report->last_line = line_;
  if (row.author == Author::kPython) listen_until_ = line_ + kLinesToMessage;
  if (report != last_framed_.get()) {
    const Pointer* found = find_first(open_for(report->author, writer),
                                      [&](const Pointer& each) { return each.get() == report; });
    last_framed_ = found != nullptr ? *found : nullptr;
  }
  // A handler's argument is the original signal, whatever the process ended with.
  if (const auto signal = match.number(Field::kSignal);
      signal && !is_sent_signal(*signal) && *signal != 0)
    report->signal = *signal;
  append_frame(report, std::move(frame), index, is_bare);
}

void Reports::append_frame(Report* report, PrintedFrame frame, std::optional<int> index,
                           bool is_bare) {
  if (report->stack_was_dropped) return;
  const bool starts_again =
      !is_bare && index && !report->stacks.empty() && report->stacks.back().last_index >= index;
  if (report->stacks.empty() || (starts_again && report->bytes < kStackBytesOfReport)) {
    report->stacks.emplace_back().frames.reserve(kFramesReserved);
    report->bytes += kFramesReserved * sizeof frame;
  }
  PrintedStack& stack = report->stacks.back();
  if (stack.frames.empty() && !stack.first_index) stack.first_index = index;
  stack.last_index = index;
  const std::size_t bytes =
      sizeof frame + frame.module.size() + frame.function.size() + frame.file.size();
  if (report->bytes >= kStackBytesOfReport) {
    // Where the innermost frame comes last, it is the outer ones that can be spared.
    stack.is_cut = report->author != Author::kPython && report->author != Author::kAtp;
    if (stack.is_cut || stack.frames.empty()) return;
    stack.frames.erase(stack.frames.begin(),
                       stack.frames.begin() + (std::ssize(stack.frames) + 1) / 2);
    report->bytes /= 2;
  }
  if (!report->is_recent) kept_bytes_ += bytes;
  if (!report->is_recent && kept_bytes_ > kStackBytesKept) {
    kept_bytes_ -= std::min(kept_bytes_, bytes + report->bytes);
    report->stack_was_dropped = true;
    report->stacks = std::vector<PrintedStack>();
    return;
  }
  report->bytes += bytes;
  stack.frames.push_back(std::move(frame));
}

void Reports::add_message(std::string_view line, const Writer& writer) {
  if (names_exception(line)) {
    Report* deepest = nullptr;
    for (const Pointer& each : open_for(Author::kPython, writer)) {
      if (frames_of(*each).size() > (deepest != nullptr ? frames_of(*deepest).size() : 0) ||
          (deepest == nullptr && each->stack_was_dropped))
        deepest = each.get();
    }
    if (deepest != nullptr) {
      deepest->text = bounded(line);
      deepest->last_line = line_;
      return close(deepest, writer);
    }
  }
  if (line_ >= text_wanted_until_) return;
  Report* report = latest(writer.is_petsc ? Author::kPetsc : Author::kProgram, writer);
  if (report == nullptr || report->lines_wanted == 0) return;
  if (line.starts_with("---")) return close(report, writer);
  --report->lines_wanted;
  report->last_line = line_;
  report->text += report->text.empty() ? "" : " ";
  report->text += bounded(line);
  report->text.resize(bounded(report->text).size());
}

void Reports::add_clue(LogClue::Kind kind, std::string_view line, std::string_view number,
                       const Writer& writer) {
  // The pattern cannot tell EFAULT and ENOSPC from other numbers.
  if (line.find("errno") != std::string_view::npos &&
      ((kind == LogClue::Kind::kKernelCopyFailed && !line.ends_with("14")) ||
       (line.find("FIFO") != std::string_view::npos && !line.ends_with("28"))))
    return;
  const bool has_room = clues_.size() < kMaxClues;
  const std::pair key(kind, stream_of(writer).value_or(-1));
  auto known = clues_.find(key);
  if (known == clues_.end()) {
    if (!has_room && key.second >= 0) return add_clue(kind, line, number, Writer());
    known = clues_.emplace(key, Clue()).first;
  }
  Clue& clue = known->second;
  // Of a burst of lines, the first tells most.
  if (clue.last_line == 0 || line_ - clue.last_line > kLinesToMessage) {
    clue = {{kind, std::string(bounded(line)), parse_number(number)}, writer.rank, writer.label};
  }
  clue.file = files_ - 1;
  clue.last_line = line_;
}

void Reports::add_rank_of_job(const Match& match, const Writer& writer) {
  const auto size = match.number(Field::kSize);
  has_larger_world_ = has_larger_world_ || size > 1;
  if (has_larger_world_ || size != 1 || match.number(Field::kRank) != 0 ||
      greetings_ == kMaxGreetings)
    return;
  const std::string_view line = bounded(match.text);
  auto& [clue, writers] = lone_ranks_[without_pid_and_host(line)];
  if (writers.empty()) clue.clue = {LogClue::Kind::kLoneRank, std::string(line)};
  clue.file = files_ - 1;
  // Ranks greet at about the same time; runs that follow each other have output in between.
  const bool is_together = writers.empty() || line_ - clue.last_line <= kLinesOfMessage;
  clue.clue.is_near = clue.clue.is_near && (is_together || stream_of(writer));
  clue.last_line = line_;
  writers.insert(stream_of(writer).value_or(-1 - static_cast<int>(greetings_)));
  ++greetings_;
}

Reports::Result Reports::finish() {
  settle_all_frames();
  open_.clear();
  for (const auto& recent : recent_) kept_.insert(kept_.end(), recent.begin(), recent.end());
  std::stable_sort(kept_.begin(), kept_.end(), [](const Pointer& a, const Pointer& b) {
    return a->first_line < b->first_line;
  });
  // One rank is one process.
  std::map<std::pair<std::size_t, int>, int> pid_of_label;
  for (const Pointer& report : kept_) {
    if (report->label && report->pid != 0 && !is_launcher(report->author) &&
        pid_of_label.try_emplace({report->file, *report->label}, report->pid).first->second !=
            report->pid)
      files_of_tests_.insert(report->file);
  }
  const auto settle_label = [&](auto& labelled) {
    if (labelled.rank || files_of_tests_.contains(labelled.file)) labelled.label.reset();
    if (labelled.label) labelled.rank = labelled.label;
  };

  Result result{.dropped = dropped_};
  result.reports.reserve(kept_.size());
  for (const Pointer& report : kept_) settle_label(result.reports.emplace_back(std::move(*report)));
  kept_.clear();
  for (auto& [key, clue] : clues_) settle_label(result.clues.emplace_back(std::move(clue)));
  const auto most = std::max_element(lone_ranks_.begin(), lone_ranks_.end(), [](auto& a, auto& b) {
    return a.second.second.size() < b.second.second.size();
  });
  if (!has_larger_world_ && most != lone_ranks_.end() && most->second.second.size() > 1)
    result.clues.emplace_back(most->second.first).clue.number = most->second.second.size();
  return result;
}

}  // namespace mpiwhy::logs
