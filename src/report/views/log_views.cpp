#include "report/views/log_views.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "diagnose/log/logged_part.h"
#include "known/allocator_family.h"
#include "report/views/sentences.h"
#include "report/views/stack_text.h"

namespace mpiwhy {
namespace {

using Indexes = std::vector<std::size_t>;

constexpr std::size_t kMaxDeathsInFull = 2;
constexpr std::size_t kMaxDeathsInBrief = 8;
constexpr std::size_t kMaxFramesShown = 8;
constexpr std::size_t kLongestName = 120;

std::span<const Frame> frames_of(const Snapshot& process) { return process.threads.front().frames; }

// A log may give a frame's source line and nothing else.
std::string place(Frame frame) {
  if (!frame.function && !frame.module && frame.file)
    return fmt::format("{}:{}", base_name(*frame.file), frame.line.value_or(0));
  if (!frame.function && frame.module && !frame.offset)
    return std::string(base_name(*frame.module));
  if (!frame.function && !frame.module && frame.pc.is_null()) return "code without a name";
  if (frame.function && short_name(frame).size() > kLongestName)
    frame.function =
        frame.function->substr(0, std::min(frame.function->find('<'), kLongestName)) + "<...>";
  return describe(frame);
}

std::string one_subject(const Snapshot& process) {
  const std::string on_host = process.host ? " on " + *process.host : "";
  if (!process.rank)
    return process.pid != 0 ? fmt::format("Process {}{}", process.pid, on_host)
                            : "A process" + on_host;
  return fmt::format("Rank {}{}{}", *process.rank,
                     process.size ? fmt::format(" of {}", *process.size) : "",
                     process.pid != 0 ? fmt::format(" (pid {}{})", process.pid, on_host) : on_host);
}

std::string where(const Snapshot& process) {
  const Frame* own = own_logged_frame(process);
  const std::string under = own != nullptr ? ", under " + place(*own) : "";
  const auto frames = frames_of(process);
  if (process.crash && process.crash->allocator_call) {
    const FamilyFunction& function = *family_function(process.crash->allocator_call->symbol);
    return fmt::format(" inside {}{}{}", function.name(), function.is_operator() ? "" : "()",
                       under);
  }
  if (process.threads.front().mpi)
    return fmt::format(" inside {}{}", process.threads.front().mpi->name, under);
  if (frames.empty()) return "";
  const bool starts_at_fault =
      process.crash && (process.crash->frame.pc == frames[0].pc &&
                        process.crash->frame.function == frames[0].function);
  if (own != nullptr &&
      (own != frames.data() || own->is_python || (process.crash && !starts_at_fault))) {
    if (!starts_at_fault || process.crash->raised_by_itself || own == frames.data() ||
        frames[0].is_python)
      return fmt::format(" {} {}", process.python && own == frames.data() ? "in" : "under",
                         place(*own));
    return fmt::format(" in {}{}", place(frames[0]), under);
  }
  const Frame* named =
      find_first(frames, [](const Frame& each) { return each.function.has_value(); });
  if (!frames[0].function && frames[0].module && named != nullptr &&
      named->module == frames[0].module) {
    Frame caller = *named;
    caller.module.reset();
    return fmt::format(" at {}, under {}", place(frames[0]), place(caller));
  }
  return fmt::format(" {} {}", frames[0].function || !frames[0].offset ? "in" : "at",
                     place(frames[0]));
}

// Completes "rank N ...".
std::string fate(const Snapshot& process, bool is_plural) {
  const std::string_view was = is_plural ? "were" : "was";
  if (process.crash)
    return fmt::format("crashed with {}{}", signal_name(process.crash->signal), where(process));
  if (process.sent_signal)
    return fmt::format("{} ended from outside, by {}{}", was,
                       signal_name(process.sent_signal->signal), where(process));
  if (process.python && process.python->exception)
    return fmt::format("raised {}{}",
                       process.python->exception->substr(0, process.python->exception->find(':')),
                       where(process));
  const auto& exit = process.exit;
  if (exit && exit->kind == Exit::Kind::kOomKill)
    return fmt::format("{} killed for lack of memory", was);
  const bool has_call = process.threads.front().mpi.has_value();
  if (has_call && frames_of(process).empty()) return "failed" + where(process);
  if (exit && exit->kind == Exit::Kind::kAbort)
    return fmt::format("called MPI_Abort{}{}",
                       exit->code ? fmt::format(" with code {}", *exit->code) : "", where(process));
  if (exit)
    return fmt::format("exited{}{}",
                       exit->code ? fmt::format(" with status {}", *exit->code) : " too early",
                       where(process));
  if (process.log->message) return "reported an error" + where(process);
  if (!frames_of(process).empty())
    return fmt::format("{}{}; the log names no signal", was, where(process));
  return "failed; the log does not say how";
}

bool is_only_clue(const Snapshot& process) { return process.log->reporters.empty(); }

std::string verdict_line(const Diagnosis& job, const Death& death) {
  const std::string start = logged_headline(job, death.processes);
  if (death.cause) {
    const Finding& cause = job.findings.at(*death.cause);
    return fmt::format("{}: {} [{}, {}]", start, cause.summary, cause.id, name_of(cause.certainty));
  }
  const auto& message = job.processes[death.processes.front()].log->message;
  return fmt::format("{}: {}.", start,
                     message ? fmt::format("it said \"{}\"", *message) : "no cause found");
}

void write_stack(Page& page, std::size_t indent, const Thread& thread,
                 std::span<const Frame> frames) {
  std::vector<Frame> named(frames.begin(), frames.end());
  for (Frame& frame : named) {
    if (frame.function || (frame.module && frame.offset) ||
        !(frame.module || frame.file || frame.pc.is_null()))
      continue;
    frame = Frame{.function = place(frame)};
  }
  write_frames(page, indent, thread, named, kMaxFramesShown);
}

// How abort() sends its signal, and the inside of the interpreter, tell the user nothing.
void write_failing_stack(Page& page, const Snapshot& process) {
  std::span<const Frame> frames = frames_of(process);
  if (frames.empty() || (frames.size() == 1 && !frames[0].function)) return;
  page.gap();
  page.write(0, Tone::kStrong, "Stack:");
  const std::size_t own = process.log->own_frame.value_or(0);
  const bool is_abort = process.crash && process.crash->raised_by_itself;
  if (page.style().all) return write_stack(page, 2, process.threads.front(), frames);
  if (own > 3 && (is_abort || own >= kMaxFramesShown) && !frames[own].is_python) {
    const std::size_t first = is_abort ? 0 : 3;
    write_stack(page, 2, Thread(), frames.first(first));
    page.write(2,
               fmt::format("... {}", counted(own - 2 - first, is_abort ? "inner frame" : "frame")));
    frames = frames.subspan(own - 2);
  }
  write_stack(page, 2, process.threads.front(), without_interpreter(process, frames));
}

void write_unexplained(Page& page, const Snapshot& process) {
  if (process.log->message || is_only_clue(process)) return;
  page.gap();
  const int signal = process.crash ? process.crash->signal : 0;
  page.write(
      0, Tone::kStrong, "No cause found. ",
      signal == SIGABRT ? "The process ended itself; what it printed last should say why."
      : signal == SIGILL
          ? "The processor does not know an instruction: was it built for another kind of node?"
      : signal == SIGFPE
          ? "An integer was divided by zero, or a floating-point trap is switched on."
      : signal == 0                ? "The log does not say why."
      : frames_of(process).empty() ? "The log has neither a stack nor the fault's address."
                                   : "The log does not give the fault's address.");
}

void write_death(Page& page, const Diagnosis& job, const Death& death, bool is_cause_told) {
  const Snapshot& first = job.processes[death.processes.front()];
  page.gap();
  page.write(0, Tone::kStrong, logged_headline(job, death.processes) + ".");
  if (death.processes.size() > 1 && (first.rank || first.pid != 0) && !frames_of(first).empty())
    page.write(0, fmt::format("The details are those of {}.",
                              first.rank ? fmt::format("rank {}", *first.rank)
                                         : fmt::format("pid {}", first.pid)));
  if (first.log->message) page.write(0, Tone::kStrong, "Its last words: ", *first.log->message);
  if (!death.cause) write_unexplained(page, first);
  if (death.cause && !is_cause_told) write_finding(page, job.findings.at(*death.cause), "");
  if (!death.allocator_verdict.empty()) {
    page.gap();
    page.write(0, death.allocator_verdict);
  }
  write_failing_stack(page, first);
  const Frame* own = own_logged_frame(first);
  if (!first.log->notes.empty() || own != nullptr) page.gap();
  for (const std::string& note : first.log->notes) page.write(0, note);
  if (own != nullptr && own->module && !own->line && first.log->notes.empty() &&
      first.unread.empty()) {
    page.write(0, fmt::format(
                      "For names and source lines, give that build of {} with --file or --sysroot.",
                      base_name(*own->module)));
  }
}

// The processes that belong to no death, by the signal that ended them.
std::vector<Indexes> victims_of(const Diagnosis& job) {
  std::vector<bool> has_failed(job.processes.size());
  for (const Death& death : job.deaths) {
    for (const std::size_t index : death.processes) has_failed[index] = true;
  }
  std::map<std::string, Indexes> by_fate;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    if (!has_failed[index]) by_fate[fate(job.processes[index], false)].push_back(index);
  }
  std::vector<Indexes> groups;
  groups.reserve(by_fate.size());
  for (auto& [text, indexes] : by_fate) groups.push_back(std::move(indexes));
  return groups;
}

const LogClue* cancellation(const Diagnosis& job) {
  for (const Snapshot& process : job.processes) {
    if (const LogClue* clue = process.log->clue(LogClue::Kind::kCancelled)) return clue;
  }
  return nullptr;
}

void write_victims(Page& page, const Diagnosis& job) {
  const std::vector<Indexes> victims = victims_of(job);
  page.gap();
  for (std::size_t i = 0; i < victims.size() && (page.style().all || i < kMaxDeathsInBrief); ++i)
    page.write(0, job.deaths.empty() ? Tone::kStrong : Tone::kPlain,
               logged_headline(job, victims[i]) + ".");
  const bool has_failure =
      find_first(job.deaths, [&](const Death& each) {
        return each.cause || !is_only_clue(job.processes[each.processes.front()]);
      }) != nullptr;
  const LogClue* clue = cancellation(job);
  const bool is_time_limit =
      clue != nullptr && (clue->line.find("TIME LIMIT") != std::string::npos ||
                          clue->line.find("walltime") != std::string::npos);
  if (has_failure && !is_time_limit) {
    if (!victims.empty()) page.write(0, "That is how a launcher clears up after a failure.");
    return;
  }
  if (clue != nullptr) {
    std::string_view line = clue->line;
    line = line.substr(std::min({line.find("STEP "), line.find("JOB "), line.find("job killed")}) %
                       std::string_view::npos);
    page.write(
        0, "The scheduler said: " + std::string(line.substr(0, line.find_last_not_of("* ") + 1)));
  }
  if (is_time_limit) {
    page.write(0,
               "A log cannot tell a slow job from a hung one. This can: mpiwhy run --hang-after "
               "SECONDS -- LAUNCH...");
  } else if (clue == nullptr) {
    page.write(
        0, Tone::kStrong, "No cause found. ",
        "The log does not say who sent that. SIGKILL most often comes from the kernel, for lack of "
        "memory: see dmesg on the node, or sacct. Otherwise the rank that failed first is not in "
        "this log.");
  }
}

void write_why(Page& page, const Diagnosis& job) {
  std::vector<std::optional<std::size_t>> told;
  for (std::size_t i = 0; i < job.deaths.size(); ++i) {
    const Death& death = job.deaths[i];
    if (page.style().all || i < kMaxDeathsInFull) {
      write_death(page, job, death, contains(told, death.cause));
      told.push_back(death.cause);
    } else if (i < kMaxDeathsInBrief) {
      if (i == kMaxDeathsInFull) page.gap();
      page.write(0, verdict_line(job, death));
    } else if (i == kMaxDeathsInBrief) {
      page.write(0, fmt::format("And {}; --all shows them.",
                                counted(job.deaths.size() - i, "more failure")));
    }
  }
  write_victims(page, job);
  for (const Finding& finding : job.findings) {
    if (finding.severity == Severity::kHazard) write_finding(page, finding, "");
  }
  write_unread(page, job);
  page.gap();
  const bool has_crash = find_first(job.processes, [](const Snapshot& each) {
                           return each.crash.has_value();
                         }) != nullptr;
  page.write(
      0, fmt::format("A log gives hints. For proof, run the job again as mpiwhy run -- LAUNCH...{}",
                     has_crash ? ", or give mpiwhy a core (ulimit -c unlimited)." : ""));
}

void write_verdict(Page& page, const Diagnosis& job) {
  for (const Death& death :
       std::span(job.deaths).first(std::min(job.deaths.size(), kMaxDeathsInBrief)))
    page.write(0, Tone::kBad, "mpiwhy: ", verdict_line(job, death));
  if (!job.deaths.empty()) return;
  for (const Indexes& victims : victims_of(job))
    page.write(0, Tone::kStrong, "mpiwhy: ", logged_headline(job, victims) + ".");
}

std::vector<Indexes> all_groups(const Diagnosis& job) {
  std::vector<Indexes> groups;
  groups.reserve(job.deaths.size());
  for (const Death& death : job.deaths) groups.push_back(death.processes);
  for (Indexes& victims : victims_of(job)) groups.push_back(std::move(victims));
  return groups;
}

// The other views give each group a heading and its details, and then say what is missing.
template <typename Details>
void write_groups(Page& page, const Diagnosis& job, Details details, std::string_view missing) {
  for (const Indexes& group : all_groups(job)) {
    page.gap();
    page.write(0, Tone::kStrong, logged_headline(job, group) + ".");
    details(job.processes[group.front()]);
  }
  write_findings_in_brief(page, job);
  write_unread(page, job);
  page.gap();
  page.write(0, missing);
}

void write_ranks(Page& page, const Diagnosis& job) {
  const auto details = [&](const Snapshot& process) {
    if (!is_only_clue(process))
      page.write(2, fmt::format("told by {}", list_in_words(process.log->reporters)));
    if (!frames_of(process).empty())
      write_stack(page, 4, process.threads.front(), frames_of(process));
  };
  write_groups(
      page, job, details,
      "A log does not show what the other ranks were doing, nor any pending messages. For those: "
      "mpiwhy run -- LAUNCH...");
}

void write_threads(Page& page, const Diagnosis& job) {
  const auto details = [&](const Snapshot& process) {
    for (const Thread& thread : process.threads) {
      if (thread.frames.empty()) continue;
      const bool is_failing = &thread == process.threads.data() && process.crash;
      page.write(2, Tone::kStrong,
                 thread.tid != 0
                     ? capitalized(thread_title(thread)) + (is_failing ? ", which failed:" : ":")
                 : is_failing ? "The thread that failed:"
                              : "A thread:");
      write_stack(page, 4, thread, thread.frames);
    }
  };
  write_groups(
      page, job, details,
      "A log need not show every thread, and does not show who holds a lock. For that: mpiwhy run "
      "-- LAUNCH...");
}

void write_alloc(Page& page, const Diagnosis& job) {
  const auto details = [&](const Snapshot& process) {
    const AllocatorCall* call =
        process.crash && process.crash->allocator_call ? &*process.crash->allocator_call : nullptr;
    if (call == nullptr) {
      if (!frames_of(process).empty()) page.write(2, "no frame is in malloc or free");
      return;
    }
    const std::string name = family_function(call->symbol)->name();
    if (const std::string& path = process.modules.at(call->provider).path; !path.empty())
      page.write(2, fmt::format("{} is {}", name, path));
    if (call->caller_frame)
      page.write(2, fmt::format("{} was called by {}", name, place(*call->caller_frame)));
  };
  write_groups(
      page, job, details,
      "A log does not show who provides malloc and free to each module, nor whose a block is. For "
      "the first: mpiwhy check -- PROGRAM. For both: mpiwhy run -- LAUNCH...");
}

void write_cuda(Page& page, const Diagnosis& job) {
  page.write(0,
             "A log does not show CUDA's contexts or devices. For those: mpiwhy run --record -- "
             "LAUNCH...");
  for (const Finding& finding : job.findings) {
    if (finding.id.starts_with("cuda-")) write_finding(page, finding, "");
  }
  write_unread(page, job);
}

// In the order of the enumeration.
constexpr std::array kViews = {write_why,     write_verdict, write_ranks,
                               write_threads, write_alloc,   write_cuda};

}  // namespace

std::string logged_subject(const Diagnosis& job, const Indexes& indexes) {
  if (indexes.size() == 1) return one_subject(job.processes[indexes[0]]);
  const std::vector<int> ranks = job.ranks_of(indexes);
  std::size_t unranked = 0;
  std::size_t twice = 0;
  for (const std::size_t index : indexes) {
    const Snapshot& process = job.processes[index];
    unranked += process.log->is_listed_twice ? 0 : process.rank ? 0 : 1;
    twice += process.log->is_listed_twice ? 1 : 0;
  }
  const std::string named =
      ranks.empty()
          ? ""
          : fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", RankSet::of(ranks).brief());
  if (!ranks.empty() && (unranked == 0 || (twice == ranks.size() && twice >= unranked)))
    return capitalized(named);
  if (ranks.empty()) return fmt::format("{} processes", std::max(unranked, twice));
  if (twice != 0) return fmt::format("{} processes, among them {},", indexes.size() - twice, named);
  return fmt::format("{} and {} more {}", capitalized(named), unranked,
                     unranked == 1 ? "process" : "processes");
}

std::string logged_headline(const Diagnosis& job, const Indexes& indexes) {
  const Snapshot& first = job.processes[indexes.front()];
  if (!is_only_clue(first))
    return fmt::format("{} {}", logged_subject(job, indexes), fate(first, indexes.size() > 1));
  if (first.rank)
    return logged_subject(job, indexes) + " reported trouble; the log does not show that it ended";
  return first.log->clue(LogClue::Kind::kCancelled) != nullptr ? "The job was ended from outside"
                                                               : "No process is seen to crash";
}

std::string render_with_logs(View view, const Diagnosis& job, const TextStyle& style,
                             std::string (*render_read)(const Diagnosis&, const TextStyle&)) {
  Page page(view == View::kVerdict ? TextStyle{style.colour, 0, false} : style);
  const auto write = kViews.at(static_cast<std::size_t>(view));
  if (has_only_logs(job)) {
    write(page, job);
    return page.text();
  }
  const JobParts parts = split_by_source(job);
  if (view != View::kVerdict) page.write(0, Tone::kStrong, "From the logs alone:");
  write(page, parts.logged);
  return render_read(parts.read, style) + (view != View::kVerdict ? "\n" : "") + page.text();
}

}  // namespace mpiwhy
