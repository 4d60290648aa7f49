#include "logs/reports.h"

#include <algorithm>
#include <cctype>

#include "base/containers.h"
#include "base/text.h"
#include "logs/regex.h"

namespace mpiwhy::logs {
namespace {

using Step = LineRow::Step;

// The first reports of each author are kept, and the last few.
constexpr std::size_t kFirstKept = 4096;
constexpr std::size_t kLastKept = 8;
constexpr std::size_t kMaxKept = 3 * kFirstKept;
constexpr std::uint64_t kMaxLinesApart = 20000;     // after so many lines, a report has ended
constexpr std::uint64_t kMaxLinesToException = 24;  // of source, or of other ranks
constexpr std::size_t kMaxBytesOfMpiError = 2000;
constexpr std::size_t kMinBytesOfMessage = 16;

// "ValueError: text", "pkg.mod.Oops" or "socket.timeout: text", and not a line of source.
bool names_exception(std::string_view line) {
  const auto ends_name = [](char c) {
    return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' &&
           c != '.';
  };
  const std::size_t end = std::find_if(line.begin(), line.end(), ends_name) - line.begin();
  const bool has_text = line.substr(end).starts_with(": ") || line.substr(end) == ":";
  if (end == 0 || (end < line.size() && !has_text) || std::isdigit(line[0]) != 0) return false;
  const std::size_t last = line.rfind('.', end - 1) + 1;
  if (last + 1 >= end || line.find("%|") != std::string_view::npos)
    return false;                         // A progress bar.
  if (line == "Failures:") return false;  // It heads torchrun's list.
  return (std::isupper(line[last]) != 0 && std::islower(line[end - 1]) != 0) ||
         (last != 0 && has_text);
}

// Untagged ranks that fail alike repeat each other's lines.
void add_to_mpi_error(Report& report, std::string_view line) {
  if (report.author->ending != Ending::kMpiError || line.ends_with("aborting job:") ||
      report.all_lines.size() + line.size() > kMaxBytesOfMpiError ||
      report.all_lines.find(line) != std::string::npos)
    return;
  if (!report.all_lines.empty()) report.all_lines += '\n';
  report.all_lines += line;
}

void continue_chain(Report& caught, Report& next) {
  next.first_exception = caught.first_exception.empty() ? caught.text : caught.first_exception;
  // A pool of workers raises a worker's exception again, far from its place.
  if (caught.text == next.text && next.is_recent && !caught.stacks.empty()) {
    next.stacks = std::move(caught.stacks);
    next.bytes = caught.bytes;
  }
}

// Hydra and Open MPI start their daemons through srun, whose tasks are then no ranks.
bool is_of_other_launcher(const LogLine& line) {
  static const Regex launcher(
      R"(^\[(?:mpiexec|proxy|bstrap)[:@]|BAD TERMINATION OF ONE|\b(?:ORTE|PRTE) (?:has lost|was unable|does not know)|An ORTE daemon)");
  return launcher.is_in(line.text);
}

}  // namespace

void Reports::begin_file() {
  excerpt_.end_file();
  ++files_;
  open_.clear();
  end_chains();
  settle_all_frames();
  last_framed_.reset();
}

// Where a log ends before the next exception of a chain, the one that was caught is the last known.
void Reports::end_chains() {
  for (const auto& [key, caught] : chains_) retire(caught);
  chains_.clear();
}

const Reports::Open& Reports::open_for(const Author& author, const Writer& writer) const {
  static const Open none;
  const auto found = open_.find({author, writer});
  return found != open_.end() ? found->second : none;
}

Report* Reports::latest(const Author& author, const Writer& writer) {
  const Open& open = open_for(author, writer);
  return !open.empty() && line_ - open.back()->last_line < kMaxLinesApart ? open.back().get()
                                                                          : nullptr;
}

Report& Reports::begin(const Author& author, const Writer& writer) {
  const auto report = std::make_shared<Report>();
  report->author = &author;
  report->file = files_ - 1;
  report->first_line = report->last_line = line_;
  report->label = writer.label;
  if (author.prefix != Author::Prefix::kUnrelated) report->rank = writer.rank;
  if (author.prefix == Author::Prefix::kRankAndPid) {
    report->host = bounded(writer.host);
    report->pid = writer.pid;
  }
  if (author.prefix == Author::Prefix::kRank) report->host = bounded(writer.host);
  excerpt_.keep_surroundings();
  // A launcher does not label its own lines.
  if (author.prefix == Author::Prefix::kUnrelated && writer.label)
    files_of_tests_.insert(report->file);

  auto& recent = histories_[&author].recent;
  if (recent.size() == kLastKept) {
    retire(recent.front());
    recent.pop_front();
  }
  recent.push_back(report);
  if (open_.size() > 2 * kMaxKept) open_.clear();
  Open& open = open_[{author, writer}];
  // Several reports stay open only where nothing tells their writers apart. When a great
  // many are open, they came one after the other, so the older are closed.
  const bool is_one_writer = writer.rank || writer.pid != 0;
  if (is_one_writer || (!open.empty() && line_ - open.back()->last_line > kMaxLinesToMessage))
    open.clear();
  if (!open.empty() && (open.size() == kMaxInterleaved || (dropped_ != 0 && open.size() > 1)))
    open.erase(open.begin(), open.end() - 1);
  open.push_back(report);
  return *report;
}

void Reports::retire(const Pointer& report) {
  report->is_recent = false;
  std::size_t& count = histories_[report->author].kept.at(is_sent_signal(report->signal) ? 1 : 0);
  const bool has_room = count < kFirstKept && kept_.size() < kMaxKept;
  if (has_room) {
    ++count;
    kept_.push_back(report);
  } else {
    ++dropped_;
  }
  if (has_room && kept_bytes_ + report->bytes <= kMaxStackBytes) {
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
  const auto open = open_.find({*report->author, writer});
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

// MVAPICH breaks the first line of an error stack after the name of the call.
bool Reports::completes_heading(const LineRow& row, const Match& match) {
  if (row.author.ending != Ending::kMpiError || !match[Field::kCall].empty()) return false;
  const auto& recent = histories_[&row.author].recent;
  return !recent.empty() && recent.back()->last_line + 1 == line_ && !recent.back()->call.empty() &&
         recent.back()->text.ends_with(recent.back()->call + ':');
}

void Reports::add_line(const LineRow& row, const Match& match, const Writer& writer) {
  const LogPosition position{files_ - 1, line_};
  const bool is_frame = row.step == Step::kFrame || row.step == Step::kBareFrame ||
                        (row.step == Step::kPlace && match.places.start == 0);
  // These rows also fit the middle of an error message, or a line that only looks like a report's.
  const bool needs_report = row.step == Step::kContinue || row.step == Step::kMoreText;
  if (row.step == Step::kRankOfJob || (row.step == Step::kPlace && !is_frame) ||
      (needs_report && latest(row.author, writer) == nullptr))
    return excerpt_.add(match.text, writer, position);
  // A message without a newline may stand before the report.
  const std::size_t start =
      is_frame || match.places.start < kMinBytesOfMessage ? 0 : match.places.start;
  if (start != 0) excerpt_.add(match.text.substr(0, start), writer, position);
  excerpt_.add(match.text.substr(start), writer, position, &row.author, is_frame);
}

void Reports::add(const LineRow& row, const Match& match, const Writer& writer) {
  Report* report = nullptr;
  switch (row.step) {
    case Step::kBeginText:
      if (row.author.looks_like_output && writer.author != &row.author) return;
      // A handler may go on to report its signal as an error.
      report = latest(row.author, writer);
      if (report != nullptr && report->signal != 0) return;
      [[fallthrough]];
    case Step::kBegin:
      if (completes_heading(row, match)) return;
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
    case Step::kContinue: report = report_lacking(row, match, writer); break;
    case Step::kEndWithPid:
      report = report_lacking(row, match, writer);
      if (report == nullptr) return;
      report->pid = writer.pid;
      report->host = bounded(writer.host);
      return close(report, writer);
    case Step::kMoreText:
      report = latest(row.author, writer);
      // Cray names the rank only on the first line.
      if (const auto& recent = histories_[&row.author].recent;
          report == nullptr && !writer.stream() && !recent.empty() &&
          line_ - recent.back()->last_line < kMaxLinesToMessage)
        report = recent.back().get();
      if (report == nullptr) return;
      // An error stack begins with the call, by the name that the program used.
      if (report->more_text.empty() && !match[Field::kCall].empty())
        report->call = bounded(match[Field::kCall]);
      if (!match[Field::kText].empty()) report->more_text = bounded(match[Field::kText]);
      report->last_line = line_;
      return add_to_mpi_error(*report, match.text);
    case Step::kEndText:
      report = latest(row.author, writer);
      if (report != nullptr) report->lines_wanted = 0;
      return;
    case Step::kFrame:
    case Step::kBareFrame: return add_frame(row, match, writer);
    case Step::kPlace: return add_place(match, writer);
    case Step::kThread: return add_thread(row.author, match, writer);
    case Step::kCurrentThread: report = latest(row.author, writer); break;
    case Step::kChain: {
      // The next traceback takes the place of the exception that was caught.
      auto& recent = histories_[&row.author].recent;
      const auto caught = std::find_if(recent.rbegin(), recent.rend(), [&](const Pointer& each) {
        return !each->text.empty() && each->rank == writer.rank && each->label == writer.label;
      });
      if (caught == recent.rend()) return;
      if (chains_.size() > kMaxInterleaved) chains_.clear();
      if (match[Field::kText].empty()) chains_[{row.author, writer}] = *caught;
      recent.erase(std::next(caught).base());
      return;
    }
    case Step::kEnd: return close(latest(row.author, writer), writer);
    case Step::kRankOfJob: return clues_.add_greeting(match, writer, {files_ - 1, line_});
    case Step::kCtest: files_of_tests_.insert(files_ - 1); return;
  }
  if (report == nullptr) return;
  report->last_line = line_;
  take_fields(*report, match);
  add_to_mpi_error(*report, row.step == Step::kBegin && !match[Field::kText].empty()
                                ? match[Field::kText]
                                : match.text);
  if (row.ending != Ending::kUnknown) report->ending = row.ending;
  take_faulting_frame(*report, match);
  if (row.step == Step::kBeginText || row.step == Step::kAddText) {
    report->lines_wanted = row.author.message_lines;
    message_author_ = &row.author;
    listen_until_ = message_until_ = line_ + kMaxLinesToMessage;
  }
}

const Author* Reports::add_message(std::string_view line, const Writer& writer) {
  if (exception_author_ != nullptr && names_exception(line)) {
    Report* deepest = nullptr;
    for (const Pointer& each : open_for(*exception_author_, writer)) {
      if (frames_of(*each).size() > (deepest != nullptr ? frames_of(*deepest).size() : 0) ||
          (deepest == nullptr && each->stack_was_dropped))
        deepest = each.get();
    }
    // Any capitalized word may name an exception, but only right after its traceback.
    const std::string_view name = line.substr(0, line.find(':'));
    if (deepest != nullptr && (name.ends_with("Error") || name.ends_with("Exception") ||
                               line_ - deepest->last_line <= kMaxLinesToException)) {
      deepest->text = bounded(line);
      deepest->last_line = line_;
      if (const auto chain = chains_.extract({*exception_author_, writer}))
        continue_chain(*chain.mapped(), *deepest);
      close(deepest, writer);
      return exception_author_;
    }
  }
  if (line_ >= message_until_) return nullptr;
  if (message_author_->looks_like_output && writer.author != message_author_) return nullptr;
  Report* report = latest(*message_author_, writer);
  if (report == nullptr || report->lines_wanted == 0) return nullptr;
  if (line.starts_with("---")) {
    close(report, writer);
    return nullptr;
  }
  --report->lines_wanted;
  report->last_line = line_;
  report->text += report->text.empty() ? "" : " ";
  report->text += bounded(line);
  report->text.resize(bounded(report->text).size());
  return message_author_;
}

void Reports::add_clue(const ClueRow& row, const Match& match, const Writer& writer) {
  if (row.kind != LogClue::Kind::kCudaInUse) excerpt_.keep_surroundings();
  clues_.add(row.kind, match, writer, {files_ - 1, line_});
  if (row.implies) clues_.add(*row.implies, match, writer, {files_ - 1, line_});
}

Reports::Result Reports::finish() {
  settle_all_frames();
  open_.clear();
  end_chains();
  for (const auto& [author, history] : histories_)
    kept_.insert(kept_.end(), history.recent.begin(), history.recent.end());
  std::stable_sort(kept_.begin(), kept_.end(), [](const Pointer& a, const Pointer& b) {
    return a->first_line < b->first_line;
  });
  // A rank is one process, so a label with two pids is the number of a test.
  std::map<std::pair<std::size_t, int>, int> pid_of_label;
  for (const Pointer& report : kept_) {
    if (report->label && report->pid != 0 && !report->author->is_launcher() &&
        pid_of_label.try_emplace({report->file, *report->label}, report->pid).first->second !=
            report->pid)
      files_of_tests_.insert(report->file);
  }
  std::vector<LogLine> lines = excerpt_.finish();
  for (const LogLine& line : lines) {
    static const Regex checker(R"(^==(\d+)==)");
    const auto pid = line.label ? parse_int(checker.group_in(line.text)) : std::nullopt;
    if (pid &&
        pid_of_label.try_emplace({line.position.file, *line.label}, *pid).first->second != *pid)
      files_of_tests_.insert(line.position.file);
  }
  const auto settle_label = [&](auto& labelled) {
    if (labelled.rank || files_of_tests_.contains(labelled.file)) labelled.label.reset();
    if (labelled.label) labelled.rank = labelled.label;
  };

  Result result{.dropped = dropped_};
  result.reports.reserve(kept_.size());
  for (const Pointer& report : kept_) settle_label(result.reports.emplace_back(std::move(*report)));
  if (any_of(lines, is_of_other_launcher)) {
    for (Report& report : result.reports) report.ranks.clear();
  }
  kept_.clear();
  result.clues = clues_.finish();
  for (Clue& clue : result.clues) settle_label(clue);
  result.lines = std::move(lines);
  for (LogLine& line : result.lines) {
    if (!line.rank && !files_of_tests_.contains(line.position.file)) line.rank = line.label;
  }
  return result;
}

}  // namespace mpiwhy::logs
