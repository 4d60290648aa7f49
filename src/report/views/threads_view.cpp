// The `threads` view: every thread, where it came from, and what it waits for.
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "report/report.h"
#include "report/views/log_views.h"
#include "report/views/sentences.h"
#include "report/views/stack_text.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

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
std::vector<std::vector<const Thread*>> alike_threads(const Snapshot& process, bool all) {
  std::vector<std::vector<const Thread*>> groups;
  std::map<std::string, std::size_t> by_text;
  for (const Thread& thread : process.threads) {
    const std::string text =
        fmt::format("{}|{}|{}|{}", all ? thread.tid : 0, thread.name.value_or(""),
                    origin_phrase(process, thread), activity(process, thread));
    const auto [known, is_new] = by_text.try_emplace(text, groups.size());
    if (is_new) groups.emplace_back();
    groups[known->second].push_back(&thread);
  }
  return groups;
}

void write_threads(Page& page, const Snapshot& process) {
  for (const auto& group : alike_threads(process, page.style().all)) {
    const Thread& thread = *group.front();
    std::vector<std::string> tids;
    tids.reserve(group.size());
    for (const Thread* each : group) tids.push_back(std::to_string(each->tid));
    const std::string title =
        group.size() == 1 ? thread_title(thread)
                          : fmt::format("each of threads {}{}", list_in_words(tids, kMaxTidsNamed),
                                        thread.name ? fmt::format(" ({})", *thread.name) : "");
    page.write(2, Tone::kStrong, capitalized(title), ": " + origin_phrase(process, thread));
    const bool has_owner = thread.wait && thread.wait->owner;
    page.write(6, has_owner ? Tone::kWarning : Tone::kPlain, activity(process, thread));
    const auto holds_gil = [&](const Thread* each) {
      return process.python && process.python->gil_holder == each->tid;
    };
    if (const auto* holder = find_first(group, holds_gil))
      page.write(6, group.size() == 1 ? "holds the GIL"
                                      : fmt::format("thread {} holds the GIL", (*holder)->tid));
    if (page.style().all) write_frames(page, 8, thread, thread.frames, 0);
  }
}

}  // namespace

std::string render_threads(const Diagnosis& job, const TextStyle& style) {
  if (has_logs(job)) return render_with_logs(View::kThreads, job, style, render_threads);
  Page page(style);
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    const std::string_view state = run_state_phrase(process.run_state);
    page.gap();
    page.write(0, Tone::kStrong, subject(job, {index}),
               fmt::format(" has {}{}{}", counted(process.threads.size(), "thread"),
                           state.empty() ? "" : ", and ", state));
    write_threads(page, process);
  }
  write_findings_in_brief(page, job);
  write_unread(page, job);
  return page.text();
}

}  // namespace mpiwhy
