// The `why` and `verdict` views: the answer first, then its evidence and the fix.
#include <algorithm>

#include "base/containers.h"
#include "base/text.h"
#include "report/report.h"
#include "report/views/log_views.h"
#include "report/views/sentences.h"
#include "report/views/stack_text.h"
#include "report/views/survivors.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxDeathsInFull = 2;
constexpr std::size_t kMaxFramesShown = 8;
constexpr std::size_t kMaxWaitsShown = 4;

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
  page.gap();
  page.write(0, Tone::kStrong, fmt::format("Stack of {}:", thread_title(thread)));
  if (hidden != 0) page.write(2, fmt::format("... {}", counted(hidden, "inner frame")));
  write_frames(
      page, 2, thread,
      all ? std::vector(frames.begin(), frames.end()) : without_interpreter(process, frames),
      kMaxFramesShown, process.responsible_frame());
}

void write_thread(Page& page, const Snapshot& process, const Thread* thread) {
  if (thread == nullptr || thread->frames.empty()) return;
  const bool all = page.style().all;
  page.gap();
  page.write(0, Tone::kStrong,
             fmt::format("Stack of {}, {}:", process_name(process), thread_title(*thread)));
  const bool is_whole = all || (thread->mpi && thread->mpi->is_in_callback);
  if (thread->mpi && !is_whole) page.write(2, thread->mpi->name);
  write_frames(page, 2, *thread, is_whole ? thread->frames : program_frames(process, *thread),
               kMaxFramesShown, process.place_of(*thread));
}

void write_shown_thread(Page& page, const Diagnosis& job, const Finding& finding) {
  const Snapshot& process = job.processes.at(finding.processes.front());
  write_thread(page, process, find_first(process.threads, [&](const Thread& each) {
                 return each.tid == finding.shown_thread;
               }));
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

void write_death(Page& page, const Diagnosis& job, const Death& death) {
  const Snapshot& first = job.processes.at(death.processes.front());
  page.gap();
  page.write(0, Tone::kStrong, headline(job, death) + ".");
  if (death.processes.size() > 1) {
    page.write(
        0, fmt::format("The details are those of {}.", subject(job, {death.processes.front()})));
  }
  if (!first.crash) {
    if (death.cause) write_finding(page, job.findings.at(*death.cause), "");
    return write_thread(page, first, first.ending_thread());
  }
  if (const Crash& crash = *first.crash; crash.caught) {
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

std::string verdict_line(const Diagnosis& job, const Death& death) {
  const std::string start = headline(job, death);
  if (death.cause) {
    const Finding& cause = job.findings.at(*death.cause);
    return fmt::format("{}: {} [{}, {}]", start, cause.summary, cause.id, name_of(cause.certainty));
  }
  const auto& crash = job.processes.at(death.processes.front()).crash;
  if (!crash) return start + ".";
  const auto& message = crash->abort_message;
  const std::string_view allocators = death.allocator_verdict;
  return fmt::format("{}: {}. {}.", start,
                     message ? fmt::format("it said \"{}\"", *message) : "no cause found",
                     allocators.substr(0, allocators.find_first_of(":;")));
}

bool is_of_a_death(const Diagnosis& job, const Finding& finding) {
  return find_first(job.deaths, [&](const Death& each) {
           return each.cause && &job.findings[*each.cause] == &finding;
         }) != nullptr;
}

// Only the first gets a stack, so that all fit on a screen.
void write_other_findings(Page& page, const Diagnosis& job, Severity severity,
                          const Finding*& with_stack) {
  for (const Finding& finding : job.findings) {
    if (finding.severity != severity || is_of_a_death(job, finding)) continue;
    const auto has_told_it = [&](const Finding& each) {
      return each.severity == Severity::kCause && each.fix == finding.fix;
    };
    if (severity == Severity::kHazard && !page.style().all && !finding.shown_thread &&
        !finding.fix.empty() && find_first(job.findings, has_told_it) != nullptr) {
      page.gap();
      page.write(0, fmt::format("{} the same fix [{}].",
                                subject(job, finding.processes) +
                                    (finding.processes.size() == 1 ? " needs" : " need"),
                                finding.id));
      continue;
    }
    const bool says_who = finding.shown_thread || !finding.absent_ranks.empty() ||
                          severity == Severity::kCause ||
                          finding.processes.size() == job.processes.size();
    write_finding(page, finding, says_who ? "" : "; " + subject(job, finding.processes));
    if (finding.shown_thread && (with_stack == nullptr || page.style().all))
      write_shown_thread(page, job, finding);
    if (finding.shown_thread && with_stack == nullptr) with_stack = &finding;
  }
}

void write_deaths(Page& page, const Diagnosis& job) {
  for (std::size_t i = 0; i < job.deaths.size(); ++i) {
    if (page.style().all || i < kMaxDeathsInFull) {
      write_death(page, job, job.deaths[i]);
    } else {
      if (i == kMaxDeathsInFull) page.gap();
      page.write(0, verdict_line(job, job.deaths[i]));
    }
  }
}

void write_survivors(Page& page, const Diagnosis& job) {
  page.gap();
  const SurvivorLines survivors = describe_survivors(job);
  const Tone tone = job.deaths.empty() ? Tone::kStrong : Tone::kPlain;
  for (const std::string& line : survivors.unknown) page.write(0, tone, line);
  write_waits(page, job, kMaxWaitsShown);
  for (const std::string& line : survivors.others) page.write(0, tone, line);
  if (!job.deaths.empty() || !job.findings.empty()) return;
  const Snapshot& first = job.processes.front();
  if (const Thread* leader = leading_thread(first);
      job.processes.size() == 1 && leader != nullptr) {
    page.write(0,
               fmt::format("{} {}.", capitalized(thread_title(*leader)), activity(first, *leader)));
  }
  const auto has_pending = [](const Snapshot& each) {
    return each.mpi && !each.mpi->pending.empty();
  };
  if (!survivors.all_progress && find_first(job.processes, has_pending) != nullptr) {
    page.write(0,
               "Messages are pending, which a rank may be polling for; mpiwhy ranks lists them.");
  }
  const auto lacks_round = [](const Snapshot& each) {
    const Thread* leader = leading_thread(each);
    return each.mpi && !each.mpi->is_recorded && leader != nullptr && leader->mpi &&
           !leader->moved && (leader->mpi->is_collective() || leader->mpi->waits_for_more);
  };
  if (job.processes.size() > 1 &&
      std::all_of(job.processes.begin(), job.processes.end(), lacks_round)) {
    page.write(
        0,
        "They may be in different rounds of their collectives. The recorder would show that: "
        "preload libmpiwhy-recorder.so in the next run.");
  }
  page.write(0, survivors.conclusion);
}

}  // namespace

std::string render_why(const Diagnosis& job, const TextStyle& style) {
  if (has_logs(job)) return render_with_logs(View::kWhy, job, style, render_why);
  Page page(style);
  const Finding* with_stack = nullptr;
  // The answer comes first: a crash, unless it is a hang that explains the failure.
  const bool hang_first = !job.findings.empty() && job.findings.front().id == "thread-deadlock";
  if (!hang_first) write_deaths(page, job);
  write_survivors(page, job);
  write_other_findings(page, job, Severity::kCause, with_stack);
  if (hang_first) write_deaths(page, job);
  write_other_findings(page, job, Severity::kHazard, with_stack);
  write_unread(page, job);
  page.gap();
  const Snapshot* blamed =
      with_stack != nullptr ? &job.processes.at(with_stack->processes.front()) : nullptr;
  if (blamed != nullptr && !blamed->selected && blamed->run_state != RunState::kTraced)
    page.write(0, how_to_open(*blamed));
  if (!job.named_process.empty()) page.write(0, job.named_process);
  const auto has_cuda = [](const Snapshot& each) { return each.cuda.has_value(); };
  page.write(0, fmt::format("More: {}{}mpiwhy threads, mpiwhy alloc{}",
                            job.processes.size() > 1 ? "mpiwhy ranks, " : "",
                            find_first(job.processes, has_cuda) != nullptr ? "mpiwhy cuda, " : "",
                            job.deaths.empty() || style.all ? "" : ", mpiwhy why --all"));
  return page.text();
}

std::string render_verdict(const Diagnosis& job, const TextStyle& style) {
  if (has_logs(job)) return render_with_logs(View::kVerdict, job, style, render_verdict);
  Page page({style.colour, 0, false});
  for (const Death& death : job.deaths)
    page.write(0, Tone::kBad, "mpiwhy: ", verdict_line(job, death));
  for (const Finding& finding : job.findings) {
    if (is_of_a_death(job, finding) ||
        (finding.severity != Severity::kCause && (finding.id != "straggler" || job.has_cause())))
      continue;
    page.write(0, Tone::kBad, "mpiwhy: ",
               fmt::format("{} [{}, {}]", capitalized(finding.summary), finding.id,
                           name_of(finding.certainty)));
  }
  if (page.text().empty()) {
    const SurvivorLines survivors = describe_survivors(job);
    for (const std::string& line : survivors.unknown)
      page.write(0, Tone::kStrong, "mpiwhy: ", line);
    write_waits(page, job, 1);
    for (const std::string& line : survivors.others) page.write(0, Tone::kStrong, "mpiwhy: ", line);
  }
  return page.text();
}

}  // namespace mpiwhy
