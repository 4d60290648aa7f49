// The `why` and `verdict` views: the answer first, then its evidence and the fix.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "report/report.h"
#include "report/sentences.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMostDeathsInFull = 2;
constexpr std::size_t kMostFramesShown = 8;
constexpr std::size_t kLongestFunction = 160;

void write_finding(Page& page, const Finding& finding, std::string_view who) {
  const bool is_cause = finding.severity == Severity::kCause;
  page.gap();
  page.write(
      0, is_cause ? Tone::kBad : Tone::kWarning,
      fmt::format("{} ({}{}): ", is_cause ? "Cause" : "Hazard", name_of(finding.certainty), who),
      fmt::format("{} [{}]", finding.summary, finding.id));
  for (const std::string& line : finding.evidence) page.write(2, line);
  if (is_cause) page.gap();
  for (const std::string& line : finding.fix) {
    if (&line == &finding.fix.front()) {
      page.write(is_cause ? 0 : 2, Tone::kGood, "Fix: ", line);
    } else {
      page.write(is_cause ? 5 : 7, line);
    }
  }
}

std::string frame_line(const Frame& frame, bool whole) {
  if (!frame.function) return describe(frame);
  std::string text = *frame.function;
  if (!whole && text.size() > kLongestFunction) text = text.substr(0, kLongestFunction) + "...";
  if (frame.file && frame.line) {
    text += fmt::format(" at {}:{}", whole ? *frame.file : base_name(*frame.file), *frame.line);
  }
  if (frame.inlined) return text + " (inlined)";
  return frame.module ? fmt::format("{} in {}", text, base_name(*frame.module)) : text;
}

// How abort() sends its signal, and what an allocator does inside, tell the user nothing.
std::span<const Frame> frames_worth_showing(const Snapshot& process) {
  auto frames = process.crash_frames();
  const auto& call = process.crash->allocator_call;
  const Frame* anchor = call && call->caller_frame        ? &*call->caller_frame
                        : process.crash->raised_by_itself ? process.responsible_frame()
                                                          : nullptr;
  while (anchor != nullptr && !frames.empty() && frames.front().depth + 2 < anchor->depth) {
    frames = frames.subspan(1);
  }
  return frames;
}

void write_stack(Page& page, const Snapshot& process) {
  const bool all = page.style().all;
  const Thread& thread = *process.crashed_thread();
  const auto frames = all ? process.crash_frames() : frames_worth_showing(process);
  const std::size_t hidden = process.crash_frames().size() - frames.size();
  const std::size_t shown = all || frames.size() == kMostFramesShown + 1
                                ? frames.size()
                                : std::min(frames.size(), kMostFramesShown);
  page.gap();
  page.write(0, Tone::kStrong,
             fmt::format("Stack of thread {}{}:", thread.tid,
                         thread.name ? fmt::format(" ({})", *thread.name) : ""));
  if (hidden != 0) page.write(2, fmt::format("... {}", counted(hidden, "inner frame")));
  for (const Frame& frame : frames.first(shown)) {
    page.write(2, frame_line(frame, all));
    if (frame.folded != 0)
      page.write(2, fmt::format("... {} of recursion", counted(frame.folded, "more frame")));
  }
  if (shown < frames.size()) {
    page.write(2, fmt::format("... {}", counted(frames.size() - shown, "outer frame")));
  } else if (thread.cut_because) {
    page.write(2, fmt::format("... the rest is unknown: {}", *thread.cut_because));
  }
}

void write_unexplained(Page& page, const Snapshot& process) {
  const Crash& crash = *process.crash;
  page.gap();
  if (crash.abort_message) {
    page.write(0, Tone::kStrong, "Its last words: ", *crash.abort_message);
    return;
  }
  const auto is_terminate = [](const Frame& each) { return each.function == "std::terminate()"; };
  const auto frames = process.crash_frames();
  page.write(0, Tone::kStrong, "No cause found. ",
             std::any_of(frames.begin(), frames.end(), is_terminate)
                 ? "It ended in std::terminate, most often for a C++ exception that nobody caught; "
                   "its error output names that."
             : crash.raised_by_itself ? "The process ended itself; its error output should say why."
                                      : "The stack shows where the instruction failed.");
}

void write_death(Page& page, const Job& job, const Death& death) {
  const Snapshot& first = job.processes.at(death.processes.front());
  const Crash& crash = *first.crash;
  page.gap();
  page.write(0, Tone::kStrong, headline(job, death) + ".");
  if (death.processes.size() > 1) {
    page.write(
        0, fmt::format("The details are those of {}.", subject(job, {death.processes.front()})));
  }
  if (crash.caught) {
    page.write(0,
               fmt::format("A signal handler{} ran afterwards; this is the original fault.",
                           crash.handler ? fmt::format(" in {}", base_name(*crash.handler)) : ""));
  }
  if (death.cause) {
    write_finding(page, job.findings.at(*death.cause), "");
  } else {
    write_unexplained(page, first);
  }
  if (!death.allocator_verdict.empty()) {
    page.gap();
    page.write(0, death.allocator_verdict);
  }
  write_stack(page, first);
}

std::string verdict_line(const Job& job, const Death& death) {
  const std::string start = headline(job, death);
  if (death.cause) {
    const Finding& cause = job.findings.at(*death.cause);
    return fmt::format("{}: {} [{}, {}]", start, cause.summary, cause.id, name_of(cause.certainty));
  }
  const auto& message = job.processes.at(death.processes.front()).crash->abort_message;
  const std::string_view allocators = death.allocator_verdict;
  return fmt::format("{}: {}. {}.", start,
                     message ? fmt::format("it said \"{}\"", *message) : "no cause found",
                     allocators.substr(0, allocators.find_first_of(":;")));
}

std::vector<std::string> survivor_lines(const Job& job) {
  std::map<std::string, std::vector<std::size_t>> groups;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (process.crash) continue;
    std::string what = "did not crash";
    if (const auto& sent = process.sent_signal) {
      what += fmt::format(": {} came from {}", signal_name(sent->signal),
                          sent->sender ? fmt::format("pid {}", *sent->sender) : "outside");
    }
    groups[what].push_back(index);
  }
  std::vector<std::string> lines;
  lines.reserve(groups.size());
  for (const auto& [what, processes] : groups)
    lines.push_back(fmt::format("{} {}.", subject(job, processes), what));
  return lines;
}

}  // namespace

std::string render_why(const Job& job, const TextStyle& style) {
  Page page(style);
  for (std::size_t i = 0; i < job.deaths.size(); ++i) {
    if (style.all || i < kMostDeathsInFull) {
      write_death(page, job, job.deaths[i]);
    } else {
      if (i == kMostDeathsInFull) page.gap();
      page.write(0, verdict_line(job, job.deaths[i]));
    }
  }
  page.gap();
  for (const std::string& line : survivor_lines(job)) {
    page.write(0, job.deaths.empty() ? Tone::kStrong : Tone::kPlain, line);
  }
  if (job.deaths.empty() && job.findings.empty()) {
    page.write(0, job.unread.empty()
                      ? "Nothing is wrong with the allocators or the runtimes that are loaded."
                      : "Nothing that could be read shows a problem with allocators or runtimes.");
  }
  for (const Finding& finding : job.findings) {
    if (finding.severity != Severity::kHazard) continue;
    const bool everyone = finding.processes.size() == job.processes.size();
    write_finding(page, finding, everyone ? "" : "; " + subject(job, finding.processes));
  }
  write_unread(page, job);
  page.gap();
  page.write(0, job.deaths.empty() || style.all ? "More: mpiwhy alloc"
                                                : "More: mpiwhy alloc, mpiwhy why --all");
  return page.text();
}

std::string render_verdict(const Job& job, const TextStyle& style) {
  Page page({style.colour, 0, false});
  for (const Death& death : job.deaths)
    page.write(0, Tone::kBad, "mpiwhy: ", verdict_line(job, death));
  if (job.deaths.empty()) {
    for (const std::string& line : survivor_lines(job))
      page.write(0, Tone::kStrong, "mpiwhy: ", line);
  }
  return page.text();
}

}  // namespace mpiwhy
