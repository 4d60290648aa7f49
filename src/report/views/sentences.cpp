#include "report/views/sentences.h"

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "known/allocator_family.h"
#include "report/views/grouping.h"
#include "report/views/log_views.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxUnreadShown = 5;
constexpr std::size_t kMaxWaitsUnfolded = 16;

std::string crash_place(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.allocator_call) {
    const FamilyFunction& function = *family_function(crash.allocator_call->symbol);
    return fmt::format("inside {}{}", function.name(), function.is_operator() ? "" : "()");
  }
  const Frame* responsible = process.responsible_frame();
  if (const auto& call = process.crashed_thread()->mpi; call && !call->is_in_callback) {
    return fmt::format("inside {}{}", call->name,
                       responsible != nullptr ? ", under " + describe(*responsible) : "");
  }
  if (responsible == nullptr ||
      (responsible->depth == crash.frame.depth && !responsible->is_python)) {
    return fmt::format("{} {}", crash.frame.function ? "in" : "at", describe(crash.frame));
  }
  if (crash.raised_by_itself || !crash.frame.function) return "under " + describe(*responsible);
  return fmt::format("in {}, under {}", short_name(crash.frame), describe(*responsible));
}

std::string how_it_left(const Snapshot& process) {
  const Exit& exit = *process.exit;
  if (exit.kind == Exit::Kind::kOomKill) return "was killed for lack of memory";
  const Thread* thread = process.ending_thread();
  const Frame* place = thread != nullptr ? process.place_of(*thread) : nullptr;
  const bool is_in_call = thread != nullptr && thread->mpi && exit.kind != Exit::Kind::kAbort;
  const std::string where = (is_in_call ? " inside " + thread->mpi->name : "") +
                            (place != nullptr ? ", under " + describe(*place) : "");
  if (const auto& sent = process.sent_signal) {
    return fmt::format("was killed by {}{}{}", signal_name(sent->signal),
                       sent->sender ? fmt::format(" from pid {}", *sent->sender) : "", where);
  }
  const bool is_abort = exit.kind == Exit::Kind::kAbort;
  return fmt::format(
      "{}{}{}", is_abort ? "called MPI_Abort" : "exited",
      exit.code ? fmt::format(" with {} {}", is_abort ? "code" : "status", *exit.code) : "", where);
}

}  // namespace

std::string subject(const Diagnosis& job, const std::vector<std::size_t>& processes) {
  const Snapshot& first = job.processes.at(processes.at(0));
  if (first.log) return logged_subject(job, processes);
  const std::string of_size = first.size ? fmt::format(" of {}", *first.size) : "";
  if (processes.size() == 1) {
    const std::string on_host = first.host ? " on " + *first.host : "";
    if (!first.rank) return fmt::format("Process {}{}", first.pid, on_host);
    return fmt::format("Rank {}{} (pid {}{})", *first.rank, of_size, first.pid, on_host);
  }
  // Cores of several jobs, or of a rank's children, repeat ranks.
  const std::vector<int> ranks = job.ranks_of(processes);
  if (ranks.size() == processes.size())
    return fmt::format("Ranks {}{}", RankSet::of(ranks).brief(), of_size);
  std::vector<std::string> pids;
  pids.reserve(processes.size());
  for (const std::size_t index : processes)
    pids.push_back(std::to_string(job.processes[index].pid));
  return fmt::format("Processes {}{}", list_in_words(pids),
                     ranks.empty() ? "" : fmt::format(" (rank {})", RankSet::of(ranks).brief()));
}

std::string headline(const Diagnosis& job, const Death& death) {
  const Snapshot& first = job.processes.at(death.processes.at(0));
  if (first.log) return logged_headline(job, death.processes);
  if (!first.crash) return fmt::format("{} {}", subject(job, death.processes), how_it_left(first));
  return fmt::format("{} {} {} {}", subject(job, death.processes),
                     first.from_core || first.exit ? "died of" : "crashed with",
                     signal_name(first.crash->signal), crash_place(first));
}

std::string how_to_open(const Snapshot& process) {
  if (process.from_file) return "";
  const std::string start = fmt::format("To open {} in a debugger:", process_name(process));
  if (!process.from_core)
    return fmt::format("{0} mpiwhy gdb -p {1}, or mpiwhy lldb -p {1}{2}", start, process.pid,
                       process.host ? ", on " + *process.host : "");
  const Module* program =
      find_first(process.modules, [](const Module& each) { return each.is_program; });
  return fmt::format("{0} mpiwhy gdb {1} {2}, or mpiwhy lldb {1} -c {2}", start,
                     program != nullptr ? program->path : "PROGRAM", process.source);
}

void write_waits(Page& page, const Diagnosis& job, std::size_t most) {
  const bool all = page.style().all;
  const std::vector<RankWait> waits = all ? job.waits : folded_waits(job, kMaxWaitsUnfolded);
  const std::size_t shown =
      all || waits.size() == most + 1 ? waits.size() : std::min(waits.size(), most);
  for (const RankWait& wait : std::span(waits).first(shown))
    page.write(0, Tone::kStrong, wait.sentence);
  std::vector<std::size_t> others;
  for (const RankWait& wait : std::span(waits).subspan(shown))
    others.insert(others.end(), wait.processes.begin(), wait.processes.end());
  if (!others.empty())
    page.write(0, fmt::format("{} wait too; --all says for whom.",
                              capitalized(ranks_in_words(job.ranks_of(others)))));
}

void write_finding(Page& page, const Finding& finding, std::string_view who) {
  const bool is_cause = finding.severity == Severity::kCause;
  page.gap();
  page.write(
      0, is_cause ? Tone::kBad : Tone::kWarning,
      fmt::format("{} ({}{}): ", is_cause ? "Cause" : "Hazard", name_of(finding.certainty), who),
      fmt::format("{} [{}]", finding.summary, finding.id));
  for (const std::string& line : finding.evidence) page.write(2, line);
  if (is_cause) page.gap();
  page.write_list(is_cause ? 0 : 2, Tone::kGood, "Fix: ", finding.fix);
}

void write_findings_in_brief(Page& page, const Diagnosis& job) {
  page.gap();
  for (const Finding& finding : job.findings) {
    const bool is_cause = finding.severity == Severity::kCause;
    page.write(0, is_cause ? Tone::kBad : Tone::kWarning,
               fmt::format("{} ({}): ", is_cause ? "Cause" : "Hazard", name_of(finding.certainty)),
               fmt::format("{} [{}]", finding.summary, finding.id));
  }
  if (!job.findings.empty()) page.write(0, "For the evidence and the fix: mpiwhy why");
}

void write_unread(Page& page, const Diagnosis& job) {
  if (job.unread.empty()) return;
  page.gap();
  page.write(0, Tone::kWarning, "Not read:");
  const std::size_t shown =
      page.style().all ? job.unread.size() : std::min(job.unread.size(), kMaxUnreadShown);
  for (const Unread& each : std::span(job.unread).first(shown)) {
    page.write(2, fmt::format("{} {}", each.source, each.reason));
  }
  if (shown < job.unread.size()) {
    page.write(2, fmt::format("and {} more; --all lists them", job.unread.size() - shown));
  }
}

}  // namespace mpiwhy
