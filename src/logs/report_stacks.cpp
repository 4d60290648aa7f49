// Decides which report a line of a stack belongs to, where several processes print at once.
#include <algorithm>

#include "base/containers.h"
#include "logs/reports.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kFramesReserved = 7;

}  // namespace

void Reports::add_thread(const Author& author, const Match& match, const Writer& writer) {
  Report* report = latest(author, writer);
  // Each process has one current thread, so a second belongs to another process.
  if (report != nullptr && !match[Field::kText].empty()) {
    const auto is_current = [](const PrintedStack& each) { return each.is_current; };
    const Pointer* lacking = find_first(open_for(author, writer), [&](const Pointer& each) {
      return !any_of(each->stacks, is_current);
    });
    report = lacking != nullptr ? lacking->get() : nullptr;
  }
  if (report == nullptr) report = &begin(author, writer);
  report->last_line = line_;
  if (report->bytes >= kMaxStackBytesOfReport || report->stack_was_dropped) return;
  report->bytes += sizeof(PrintedStack);
  report->stacks.push_back({.number = match.number(Field::kIndex),
                            .tid = match.number(Field::kTid).value_or(0),
                            .is_current = !match[Field::kText].empty()});
}

void Reports::add_place(const Match& match, const Writer& writer) {
  if (!last_framed_ || line_ - last_framed_->last_line >= kMaxLinesToMessage) return;
  Report* own = latest(*last_framed_->author, writer);
  Report& report = writer.stream() && own != nullptr ? *own : *last_framed_;
  if (frames_of(report).empty() || report.stacks.back().is_cut) return;
  PrintedFrame& frame = report.stacks.back().frames.back();
  if (!frame.file.empty() || !frame.module.empty()) return;
  frame.file = bounded(match[Field::kFile]);
  frame.line = match.number(Field::kLine).value_or(0);
  frame.module = bounded(match[Field::kModule]);
}

void Reports::expect_frame(const Writer& writer) {
  const Author& author = *writer.author;
  if (!author.prints_pid_on_each_line) return;
  if (latest(author, writer) == nullptr) {
    if (!writer.frame_index) return;
    begin(author, writer);
  }
  const Pointer& report = open_for(author, writer).back();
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

// `author` is who prints frames without any prefix: glibc, or a handler of the program's own.
Report* Reports::report_for_bare_frame(const Author& author, const PrintedFrame& frame,
                                       const Writer& writer) {
  if (writer.has_own_prefix) {
    Report* report = latest(*writer.author, writer);
    if (report == nullptr) report = &begin(*writer.author, writer);
    if (!writer.author->prints_pid_on_each_line) return report;
    expect_frame(writer);
  }
  if (const auto owner = awaited_.offer(frame, writer.stream())) {
    last_framed_ = *owner;
    return owner->get();
  }
  Report* report = latest(author, writer);
  return report != nullptr && line_ - report->last_line < kMaxLinesToMessage
             ? report
             : &begin(author, writer);
}

Report* Reports::report_for_frame(const Author& author, const PrintedFrame& frame,
                                  std::optional<int> index, const Writer& writer) {
  Report* const last = latest(author, writer);
  if (last == nullptr)
    return author.looks_like_output && writer.author != &author ? nullptr : &begin(author, writer);
  const Open& open = open_for(author, writer);
  if (author.frames == Author::Frames::kFromOutside || open.size() == 1) return last;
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
  // Without an index: ranks that fail together mostly fail alike, so a frame that the deepest
  // stack has at some depth belongs to a report that has just reached that depth.
  const Report* leader =
      last_framed_ && last_framed_->author == &author ? last_framed_.get() : last;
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
  // Otherwise the frame follows the last frame, unless a new report has begun since.
  const bool goes_on = last_framed_ && contains(open, last_framed_) &&
                       (last_framed_->last_line > last->last_line || !frames_of(*last).empty());
  return goes_on ? last_framed_.get() : last;
}

void Reports::add_frame(const LineRow& row, const Match& match, const Writer& writer) {
  PrintedFrame frame = frame_in(match);
  const bool is_bare = row.step == LineRow::Step::kBareFrame;
  auto index = is_bare ? writer.frame_index : match.number(Field::kIndex);
  if (is_bare && frame.module.empty() && !writer.has_own_prefix && awaited_.empty()) return;
  Report* report = is_bare ? report_for_bare_frame(row.author, frame, writer)
                           : report_for_frame(row.author, frame, index, writer);
  if (report == nullptr) return;
  if (is_bare && !awaited_.empty()) index.reset();  // The index may be another process's.
  report->last_line = line_;
  if (row.author.ends_with_exception) {
    exception_author_ = &row.author;
    listen_until_ = line_ + kMaxLinesToMessage;
  }
  if (report != last_framed_.get()) {
    const Pointer* found = find_first(open_for(*report->author, writer),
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
  if (report->stacks.empty() || (starts_again && report->bytes < kMaxStackBytesOfReport)) {
    report->stacks.emplace_back().frames.reserve(kFramesReserved);
    report->bytes += kFramesReserved * sizeof frame;
  }
  PrintedStack& stack = report->stacks.back();
  if (stack.frames.empty() && !stack.first_index) stack.first_index = index;
  stack.last_index = index;
  const std::size_t bytes =
      sizeof frame + frame.module.size() + frame.function.size() + frame.file.size();
  if (report->bytes >= kMaxStackBytesOfReport) {
    // Where the innermost frame comes last, the outer frames make room for it.
    stack.is_cut = !report->author->prints_outermost_first;
    if (stack.is_cut || stack.frames.empty()) return;
    stack.frames.erase(stack.frames.begin(),
                       stack.frames.begin() + (std::ssize(stack.frames) + 1) / 2);
    report->bytes /= 2;
  }
  if (!report->is_recent) kept_bytes_ += bytes;
  if (!report->is_recent && kept_bytes_ > kMaxStackBytes) {
    kept_bytes_ -= std::min(kept_bytes_, bytes + report->bytes);
    report->stack_was_dropped = true;
    report->stacks = std::vector<PrintedStack>();
    return;
  }
  report->bytes += bytes;
  stack.frames.push_back(std::move(frame));
}

}  // namespace mpiwhy::logs
