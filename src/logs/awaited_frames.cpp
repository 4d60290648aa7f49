#include "logs/awaited_frames.h"

#include <algorithm>
#include <utility>

#include "base/containers.h"
#include "known/names.h"

namespace mpiwhy::logs {
namespace {

constexpr std::uint64_t kFar = std::uint64_t{1} << 32U;

constexpr std::size_t kMaxComparedDepth = 32;  // Open MPI prints no more

enum class Fit { kNear, kUsual, kPossible, kOdd, kElsewhere };  // the best first

bool is_same_place(const PrintedFrame& a, const PrintedFrame& b) {
  return a.module == b.module && a.function == b.function && a.offset == b.offset;
}

Fit fit_of(const Report& report, const PrintedFrame& frame) {
  if (distance(report, frame) < kFar) return Fit::kNear;
  const auto frames = frames_of(report);
  const auto in_module = [&](const PrintedFrame& each) { return each.module == frame.module; };
  if (any_of(frames, [&](const auto& each) { return in_module(each) && !each.has_unsure_owner; }))
    return Fit::kElsewhere;
  // A stack begins in libc, with the return from the handler. Only recursion repeats a frame.
  const bool is_odd = frames.empty() ? !is_library_of(Component::kLibc, frame.module)
                                     : is_same_place(frames.back(), frame);
  return is_odd ? Fit::kOdd : Fit::kPossible;
}

// The first item that fits best, and whether another fits as well.
template <typename Each, typename Rate>
auto best_of(std::vector<Each>& all, const Rate& rate) {
  auto best = all.end();
  std::optional<Fit> best_fit;
  bool is_tied = false;
  for (auto each = all.begin(); each != all.end(); ++each) {
    const std::optional<Fit> fit = rate(*each);
    if (!fit || (best_fit && fit > best_fit)) continue;
    is_tied = fit == best_fit;
    if (!is_tied) best = each;
    best_fit = fit;
  }
  return std::pair(best, is_tied);
}

}  // namespace

std::uint64_t distance(const Report& report, const PrintedFrame& frame) {
  std::uint64_t least = kFar;
  for (const PrintedFrame& each : frames_of(report)) {
    if (each.pc && frame.pc && !each.has_unsure_owner)
      least = std::min(least, std::max(*each.pc, *frame.pc) - std::min(*each.pc, *frame.pc));
  }
  return least;
}

void AwaitedFrames::note_usual(const Report& report, const PrintedFrame& frame) {
  if (frames_of(report).size() == usual_.size() && usual_.size() < kMaxComparedDepth)
    usual_.push_back(frame);
}

void AwaitedFrames::expect(const Pointer& report) { waits_.push_back({report, ++clock_}); }

std::optional<AwaitedFrames::Pointer> AwaitedFrames::offer(const PrintedFrame& frame,
                                                           std::optional<int> stream) {
  if (held_.size() >= waits_.size()) return std::nullopt;
  const auto [best, is_tied] = best_of(waits_, [&](const Wait& each) -> std::optional<Fit> {
    // A report without a rank fits any stream: an index such as "[10] " can pass for a rank.
    const auto own = each.report->rank ? each.report->rank : each.report->label;
    if (own && stream && own != stream) return std::nullopt;
    return fit_of(*each.report, frame);
  });
  if (best == waits_.end()) return std::nullopt;
  if (is_tied) {
    held_.push_back({frame, ++clock_});
    return Pointer();
  }
  Pointer report = std::move(best->report);
  waits_.erase(best);
  note_usual(*report, frame);
  return report;
}

std::optional<PrintedFrame> AwaitedFrames::settle(const Report& report) {
  const auto wait = std::find_if(waits_.begin(), waits_.end(),
                                 [&](const Wait& each) { return each.report.get() == &report; });
  if (wait == waits_.end()) return std::nullopt;
  const std::size_t depth = frames_of(report).size();
  const auto [best, is_tied] = best_of(held_, [&](const Held& each) -> std::optional<Fit> {
    if (each.since < wait->since) return std::nullopt;
    // Ranks that fail together mostly fail alike.
    const Fit fit = fit_of(report, each.frame);
    const bool is_usual = depth < usual_.size() && is_same_place(usual_[depth], each.frame);
    return fit == Fit::kPossible && is_usual ? Fit::kUsual : fit;
  });
  std::optional<PrintedFrame> frame;
  if (best != held_.end()) {
    frame = std::move(best->frame);
    held_.erase(best);
    note_usual(report, *frame);
    frame->has_unsure_owner = frame->has_unsure_owner || is_tied;
    for (Held& other : held_)
      other.frame.has_unsure_owner = other.frame.has_unsure_owner || is_tied;
  }
  waits_.erase(wait);
  // In a log that lacks lines, a frame may be left that nobody can claim.
  std::erase_if(
      held_, [&](const Held& each) { return waits_.empty() || each.since < waits_.front().since; });
  return frame;
}

}  // namespace mpiwhy::logs
