// The `why` and `verdict` views: the answer first, then its evidence and the fix.
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/logged/error_evidence.h"
#include "known/error_topics.h"
#include "report/views/deaths.h"
#include "report/views/headline.h"
#include "report/views/sections.h"
#include "report/views/stacks.h"
#include "report/views/survivors.h"
#include "report/views/views.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxWaitsInVerdict = 4;
constexpr std::size_t kMaxFindingsOnPage = 40;

// The findings that are not shown as the cause of a death.
std::vector<const Finding*> other_findings(const Diagnosis& job) {
  std::set<std::optional<std::size_t>> of_deaths;
  for (const Death& death : job.deaths) of_deaths.insert(death.cause);
  std::vector<const Finding*> findings;
  for (std::size_t index = 0; index < job.findings.size(); ++index) {
    if (!of_deaths.contains(index)) findings.push_back(&job.findings[index]);
  }
  return findings;
}

// Only the first finding gets a stack, so that all fit on a screen.
void write_other_findings(Document& document, const Diagnosis& job, Severity severity,
                          const Finding*& with_stack) {
  std::vector<const Finding*> findings = other_findings(job);
  std::erase_if(findings, [&](const Finding* each) { return each->severity != severity; });
  const std::size_t shown = document.shown(findings.size(), findings.size(), kMaxFindingsOnPage);
  for (const Finding* finding : std::span(findings).first(shown)) {
    const auto has_same_fix = [&](const Finding& each) {
      return each.is_cause() && each.fix == finding->fix;
    };
    const auto tells_of_it = [&](const Finding& each) {
      return each.is_cause() && each.processes == finding->processes && !finding->fix.empty() &&
             contains(each.fix, finding->fix.front());
    };
    if (severity == Severity::kHazard && !document.shows_all() &&
        any_of(job.findings, tells_of_it)) {
      document.gap();
      document.write(
          0, fmt::format("That fix also mends this: {} [{}].", finding->summary, finding->id));
      continue;
    }
    if (severity == Severity::kHazard && !document.shows_all() && !finding->shown_thread &&
        !finding->fix.empty() && any_of(job.findings, has_same_fix)) {
      document.gap();
      document.write(0,
                     fmt::format("{} {} the same fix [{}].", subject(job, finding->processes),
                                 finding->processes.size() == 1 ? "needs" : "need", finding->id));
      continue;
    }
    const bool names_ranks_itself = finding->shown_thread || !finding->absent_ranks.empty();
    write_finding(document, job, *finding,
                  !names_ranks_itself && severity == Severity::kHazard &&
                      finding->processes.size() != job.processes.size());
    if (!finding->shown_thread) continue;
    const Snapshot& process = job.processes.at(finding->processes.front());
    const auto is_shown = [&](const Thread& each) { return each.tid == finding->shown_thread; };
    if (with_stack == nullptr || document.shows_all())
      write_stack(document, process, find_first(process.threads, is_shown));
    if (with_stack == nullptr) with_stack = finding;
  }
  if (shown < findings.size())
    document.write(0,
                   fmt::format("Left out: {}.", counted(findings.size() - shown, "more finding")));
}

// Who sent the signals that a log shows.
void write_who_ended_job(Document& document, const Diagnosis& job) {
  const auto clue_of = [&](LogClue::Kind kind) -> const LogClue* {
    const Snapshot* process = find_first(job.processes, [&](const Snapshot& each) {
      return each.log && each.log->clue(kind) != nullptr;
    });
    return process != nullptr ? process->log->clue(kind) : nullptr;
  };
  const bool has_victims = any_of(
      job.survivors, [&](const Survivor& each) { return !job.processes[each.process].was_read(); });
  const bool has_failure = any_of(job.deaths, [&](const Death& each) {
    return each.cause || !is_only_clue(job.processes[each.processes.front()]);
  });
  const LogClue* cancelled = clue_of(LogClue::Kind::kCancelled);
  const bool is_by_scheduler = any_of(job.processes, [](const Snapshot& each) {
    const LogError* error = sure_error_of(each);
    return error != nullptr && is_about_job(error->topic);
  });
  if (is_by_scheduler) return;
  if (has_failure && clue_of(LogClue::Kind::kTimeLimit) == nullptr) {
    if (has_victims) document.write(0, "That is how a launcher clears up after a failure.");
  } else if (cancelled != nullptr) {
    document.write(0, "The scheduler said: " + cancelled->line);
  } else if (has_victims) {
    document.write(0, Tone::kStrong, "No cause found. ",
                   "That signal came from outside, and no sender was recognized in the log. A "
                   "scheduler or a person may have ended the job: see its accounting. Otherwise "
                   "the rank that failed first is not in this log.");
  }
  if (has_failure || !job.findings.empty() || job.processes.empty()) return;
  if (const auto& log = job.processes.front().log; log && !log->last_lines.empty())
    document.add(Document::Stack{"The last lines before that", log->last_lines});
}

void write_outlook(Document& document, const Diagnosis& job) {
  const Snapshot& first = job.processes.front();
  if (const Thread* leader = first.leading_thread(); job.processes.size() == 1 && leader != nullptr)
    document.write(
        0, fmt::format("{} {}.", capitalized(thread_title(*leader)), activity(first, *leader)));
  const auto has_pending = [](const Snapshot& each) {
    return each.mpi && !each.mpi->pending.empty();
  };
  if (job.outlook != Outlook::kProgresses && any_of(job.processes, has_pending)) {
    document.write(
        0, "Messages are pending, which a rank may be polling for; mpiwhy ranks lists them.");
  }
  const auto lacks_round = [](const Snapshot& each) {
    const Thread* leader = each.leading_thread();
    return each.mpi && !each.mpi->is_recorded && leader != nullptr && leader->mpi &&
           !leader->moved && (leader->mpi->is_collective() || leader->mpi->waits_for_more);
  };
  if (job.processes.size() > 1 && all_of(job.processes, lacks_round)) {
    document.write(
        0,
        "They may be in different rounds of their collectives. The recorder would show that: "
        "preload libmpiwhy-recorder.so in the next run.");
  }
  document.write(0, describe_outlook(job));
}

void write_survivors(Document& document, const Diagnosis& job, bool any_was_read) {
  document.gap();
  const SurvivorLines survivors = describe_survivors(job);
  const Tone tone = job.deaths.empty() ? Tone::kStrong : Tone::kPlain;
  for (const std::string& line : survivors.unknown) document.add(Document::Status{tone, line});
  write_waits(document, job, kMaxWaitsInVerdict);
  for (const std::string& line : survivors.others) document.add(Document::Status{tone, line});
  write_who_ended_job(document, job);
  const auto is_only_slow = [](const Finding& each) {
    return each.subject == Subject::kProcessors;
  };
  if (any_was_read && job.deaths.empty() && all_of(job.findings, is_only_slow))
    write_outlook(document, job);
  if (job.nan_in_condition) document.write(0, Tone::kWarning, "NaN: ", *job.nan_in_condition);
}

void write_next_commands(Document& document, const Diagnosis& job, const Finding* with_stack) {
  const Snapshot* blamed =
      with_stack != nullptr ? &job.processes.at(with_stack->processes.front()) : nullptr;
  document.gap();
  const bool is_in_debugger =
      any_of(job.processes, [](const Snapshot& each) { return each.selected && !each.from_file; });
  if (is_in_debugger && (blamed != nullptr || !job.deaths.empty())) {
    document.add(Document::Hint{"To go to that frame: mpiwhy frame"});
  } else if (blamed != nullptr && !blamed->selected && blamed->run_state != RunState::kTraced) {
    document.add(Document::Hint{how_to_open(*blamed)});
  }
  document.write(0, job.named_process);
  document.add(Document::Hint{fmt::format(
      "More: {}{}mpiwhy threads, mpiwhy alloc{}", job.processes.size() > 1 ? "mpiwhy ranks, " : "",
      any_of(job.processes, &Snapshot::cuda) ? "mpiwhy cuda, " : "",
      job.deaths.empty() || document.shows_all() ? "" : ", mpiwhy why --all")});
}

}  // namespace

void why_view(Document& document, const Diagnosis& job) {
  const Finding* lead = job.lead();
  document.title = lead != nullptr         ? title_of(*lead)
                   : !job.deaths.empty()   ? headline(job, job.deaths.front().processes)
                   : job.processes.empty() ? "Nothing could be read"
                                           : "No cause found";
  const bool any_was_read = any_of(job.processes, &Snapshot::was_read);
  const Finding* with_stack = nullptr;
  if (lead == nullptr) write_deaths(document, job);
  write_survivors(document, job, any_was_read);
  write_other_findings(document, job, Severity::kCause, with_stack);
  if (lead != nullptr) write_deaths(document, job);
  write_other_findings(document, job, Severity::kHazard, with_stack);
  write_unread(document, job);
  const bool has_crash =
      any_of(job.processes, [](const Snapshot& each) { return each.crash && !each.was_read(); });
  write_limits_of_logs(
      document, job,
      fmt::format("A log gives hints. For proof, run the job again as mpiwhy run -- LAUNCH...{}",
                  has_crash ? ", or give mpiwhy a core (ulimit -c unlimited)." : ""));
  if (any_was_read) write_next_commands(document, job, with_stack);
  if (const Finding* finding =
          find_first(job.findings, [](const Finding& each) { return each.rerun.has_value(); });
      finding != nullptr && (finding->is_cause() || !job.has_cause())) {
    document.gap();
    document.add(*finding->rerun);
  }
}

void verdict_view(Document& document, const Diagnosis& job) {
  for (const Death& death : job.deaths)
    document.write(0, Tone::kBad, "mpiwhy: ", verdict_line(job, death));
  const auto write_line = [&](const Finding& finding) {
    document.write(0, Tone::kBad, "mpiwhy: ",
                   fmt::format("{} [{}, {}]", capitalized(finding.summary), finding.id,
                               name_of(finding.certainty)));
  };
  for (const Finding* finding : other_findings(job)) {
    if (finding->is_cause() || (finding->subject == Subject::kSlowRank && !job.has_cause()))
      write_line(*finding);
  }
  if (document.blocks().empty()) {
    const SurvivorLines survivors = describe_survivors(job);
    for (const std::string& line : survivors.unknown)
      document.write(0, Tone::kStrong, "mpiwhy: ", line);
    write_waits(document, job, 1);
    for (const std::string& line : survivors.others)
      document.write(0, Tone::kStrong, "mpiwhy: ", line);
  }
  for (const Finding& finding : job.findings) {
    if (finding.subject == Subject::kProcessors) write_line(finding);
  }
}

}  // namespace mpiwhy
