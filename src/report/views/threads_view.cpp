// The `threads` view: every thread, where it came from, and what it waits for.

#include "base/containers.h"
#include "base/text.h"
#include "report/views/grouping.h"
#include "report/views/headline.h"
#include "report/views/sections.h"
#include "report/views/stacks.h"
#include "report/views/views.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFramesShown = 8;
constexpr std::size_t kMaxTidsNamed = 6;

std::string origin_phrase(const Snapshot& process, const Thread& thread) {
  if (thread.tid == process.pid) return "the main thread";
  if (!thread.start) return "its start routine is unknown";
  const bool is_elsewhere = thread.library && thread.library != thread.start->module;
  return fmt::format("{}started at {}{}",
                     thread.role == Thread::Role::kMpiHelper ? "MPI's own, " : "",
                     describe(*thread.start),
                     is_elsewhere ? fmt::format(", for {}", base_name(*thread.library)) : "");
}

// Threads of a pool that do the same share an entry.
auto alike_threads(const Snapshot& process, bool all) {
  Groups<std::string, const Thread*> by_text;
  for (const Thread& thread : process.threads) {
    by_text.add(fmt::format("{}|{}|{}|{}", all ? thread.tid : 0, thread.name.value_or(""),
                            origin_phrase(process, thread), activity(process, thread)),
                &thread);
  }
  return by_text.take();
}

void write_frames(Document& document, std::size_t indent, const Snapshot& process,
                  const Thread& thread) {
  StackLines stack{process, thread, document.shows_all()};
  stack.add(thread.frames, kMaxFramesShown);
  for (const std::string& line : stack.lines) document.write(indent, line);
}

// A log shows no waits, so the stacks stand in for them.
void write_logged_threads(Document& document, const Diagnosis& job,
                          const std::vector<std::size_t>& processes) {
  const Snapshot& process = job.processes[processes.front()];
  document.add(Document::Headline{headline(job, processes)});
  for (const Thread& thread : process.threads) {
    if (thread.frames.empty()) continue;
    document.write(2, Tone::kStrong,
                   capitalized(thread_title(thread)) +
                       (&thread == process.crashed_thread() ? ", which failed:" : ":"));
    write_frames(document, 4, process, thread);
  }
}

void write_threads(Document& document, const Snapshot& process) {
  for (const auto& [text, group] : alike_threads(process, document.shows_all())) {
    const Thread& thread = *group.front();
    std::vector<std::string> tids;
    tids.reserve(group.size());
    for (const Thread* each : group) tids.push_back(std::to_string(each->tid));
    const std::string title =
        group.size() == 1 ? thread_title(thread)
                          : fmt::format("each of threads {}{}", list_in_words(tids, kMaxTidsNamed),
                                        thread.name ? fmt::format(" ({})", *thread.name) : "");
    document.write(2, Tone::kStrong, capitalized(title), ": " + origin_phrase(process, thread));
    const bool has_owner = thread.wait && thread.wait->owner;
    document.write(6, has_owner ? Tone::kWarning : Tone::kPlain, activity(process, thread));
    const auto holds_gil = [&](const Thread* each) {
      return process.python && process.python->gil_holder == each->tid;
    };
    if (const auto* holder = find_first(group, holds_gil))
      document.write(6, group.size() == 1 ? "holds the GIL"
                                          : fmt::format("thread {} holds the GIL", (*holder)->tid));
    if (document.shows_all()) write_frames(document, 8, process, thread);
  }
}

}  // namespace

void threads_view(Document& document, const Diagnosis& job) {
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (!process.was_read()) continue;
    const std::string_view state = run_state_phrase(process.run_state);
    document.heading(subject(job, {index}),
                     fmt::format(" has {}{}{}", counted(process.threads.size(), "thread"),
                                 state.empty() ? "" : ", and ", state));
    write_threads(document, process);
  }
  for (const Death& death : job.deaths) {
    if (!job.processes[death.processes.front()].was_read())
      write_logged_threads(document, job, death.processes);
  }
  for (const Survivor& each : job.survivors) {
    const Snapshot& process = job.processes[each.process];
    if (!process.was_read() && !process.threads.front().frames.empty())
      write_logged_threads(document, job, {each.process});
  }
  write_findings_in_brief(document, job);
  write_unread(document, job);
  write_limits_of_logs(document, job,
                       "A log need not show every thread, and does not show who holds a lock. For "
                       "that: mpiwhy run -- LAUNCH...");
}

}  // namespace mpiwhy
