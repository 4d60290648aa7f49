// The top of the page: what happened, the findings with their evidence and fix, and what was not
// read.
#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "known/allocator_family.h"
#include "report/html/sections.h"
#include "report/report.h"
#include "report/views/grouping.h"
#include "report/views/sentences.h"
#include "report/views/stack_text.h"
#include "wording/activity.h"

namespace mpiwhy::html {
namespace {

constexpr std::size_t kMaxCards = 40;
constexpr std::size_t kMaxWaits = 6;
constexpr std::size_t kMaxFrames = 24;
constexpr std::size_t kMaxUnread = 200;

// Null if that is a death, or nothing.
const Finding* leading_finding(const Diagnosis& job) {
  if (job.findings.empty()) return nullptr;
  const Finding& first = job.findings.front();
  // Where a crash's handler is deadlocked, the failure that the user sees is the hang.
  if (!job.deaths.empty()) return first.id == "thread-deadlock" ? &first : nullptr;
  const bool is_forecast = !job.processes.empty() && job.processes.front().is_forecast;
  return is_forecast || explains_failure(job, first) ? &first : nullptr;
}

// A summary may start with the name of a function or a file, which must keep its case.
std::string title_of(const Finding& finding) {
  const std::string word = finding.summary.substr(0, finding.summary.find(' '));
  const bool is_name = word.find_first_of("._(/") != std::string::npos || is_family_symbol(word);
  return is_name ? finding.summary : capitalized(finding.summary);
}

void add_lines(Markup& markup, std::string_view text) {
  markup.add("<pre tabindex=0>");
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    markup.add("{}\n", text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  markup.add("</pre>");
}

void add_stack(Markup& markup, const Snapshot& process, const Thread* thread, bool is_open) {
  if (thread == nullptr || thread->frames.empty()) return;
  Page page({});
  const bool has_crashed = thread == process.crashed_thread();
  if (thread->mpi && !has_crashed) page.write(0, thread->mpi->name);
  write_frames(page, 0, *thread,
               has_crashed ? without_interpreter(process, process.crash_frames())
                           : program_frames(process, *thread),
               kMaxFrames);
  // A log names no thread, and may name no process.
  markup.add("<details class=stack{}><summary>Stack{}</summary>", is_open ? " open" : "",
             process.log ? ", as the log gives it"
                         : fmt::format(" of {}, {}", process_name(process), thread_title(*thread)));
  add_lines(markup, page.text());
  markup.add("</details>");
}

void add_list(Markup& markup, std::string_view kind, const std::vector<std::string>& lines) {
  if (lines.empty()) return;
  markup.add("<div class={}><h3>{}</h3><ul>", kind, capitalized(std::string(kind)));
  for (const std::string& line : lines) markup.add("<li>{}</li>", line);
  markup.add("</ul></div>");
}

void open_card(Markup& markup, const Diagnosis& job, const Finding& finding) {
  const bool is_cause = finding.severity == Severity::kCause;
  const std::vector<int> ranks = job.ranks_to_blame(finding);
  markup.add(
      "<article class='card {}'><p class=tags><b class=tag>{}, {}</b> <code>{}</code> {}</p>",
      is_cause ? "cause" : "hazard", is_cause ? "Cause" : "Hazard", name_of(finding.certainty),
      finding.id, ranks.empty() ? "" : ranks_in_words(ranks));
  if (&finding != leading_finding(job)) markup.add("<p class=summary>{}</p>", title_of(finding));
  markup.add("<div class=columns>");
  add_list(markup, "evidence", finding.evidence);
  add_list(markup, "fix", finding.fix);
  markup.add("</div>");
}

void add_finding(Markup& markup, const Diagnosis& job, const Finding& finding) {
  open_card(markup, job, finding);
  if (finding.shown_thread && !finding.processes.empty()) {
    const Snapshot& process = job.processes.at(finding.processes.front());
    const auto is_shown = [&](const Thread& each) { return each.tid == finding.shown_thread; };
    add_stack(markup, process, find_first(process.threads, is_shown), false);
  }
  markup.add("</article>\n");
}

void add_death(Markup& markup, const Diagnosis& job, const Death& death) {
  const Snapshot& first = job.processes.at(death.processes.front());
  const bool is_first = &death == &job.deaths.front();
  if (!is_first || leading_finding(job) != nullptr)
    markup.add("<h2 class=death>{}</h2>", headline(job, death));
  if (death.cause) {
    open_card(markup, job, job.findings.at(*death.cause));
  } else {
    markup.add("<article class=card><p class=tags><b class=tag>No cause found</b></p>");
    if (first.crash && first.crash->abort_message)
      markup.add("<p>Its last words: <code>{}</code></p>", *first.crash->abort_message);
  }
  if (!death.allocator_verdict.empty()) markup.add("<p class=note>{}</p>", death.allocator_verdict);
  add_stack(markup, first, first.ending_thread(), is_first);
  markup.add("</article>\n");
}

void add_cards(Markup& markup, const Diagnosis& job) {
  std::vector<bool> is_told(job.findings.size());
  for (const Death& death : job.deaths) {
    if (death.cause) is_told.at(*death.cause) = true;
  }
  if (leading_finding(job) != nullptr && !is_told.front()) {
    add_finding(markup, job, job.findings.front());
    is_told.front() = true;
  }
  std::size_t deaths = 0;
  for (const Death& death : job.deaths) {
    if (++deaths <= kMaxCards) add_death(markup, job, death);
  }
  if (deaths > kMaxCards)
    markup.add("<p class=note>Left out: {}.</p>", counted(deaths - kMaxCards, "more death"));
  std::size_t findings = 0;
  for (std::size_t i = 0; i < job.findings.size(); ++i) {
    if (!is_told[i] && ++findings <= kMaxCards) add_finding(markup, job, job.findings[i]);
  }
  if (findings > kMaxCards)
    markup.add("<p class=note>Left out: {}.</p>", counted(findings - kMaxCards, "more finding"));
}

void add_unread(Markup& markup, const Diagnosis& job) {
  if (job.unread.empty()) return;
  constexpr std::size_t kMaxInTheOpen = 5;
  markup.add("<details class='card unread'{}><summary>Not read: {}</summary><ul>",
             job.unread.size() <= kMaxInTheOpen ? " open" : "", counted(job.unread.size(), "item"));
  const std::size_t shown = std::min(job.unread.size(), kMaxUnread);
  for (const Unread& each : std::span(job.unread).first(shown))
    markup.add("<li><b>{}</b> {}</li>", each.source, each.reason);
  if (shown < job.unread.size()) markup.add("<li>and {} more</li>", job.unread.size() - shown);
  markup.add("</ul></details>\n");
}

}  // namespace

std::string verdict_title(const Diagnosis& job) {
  if (job.processes.empty()) return "Nothing could be read";
  if (const Finding* finding = leading_finding(job)) return title_of(*finding);
  if (!job.deaths.empty()) return headline(job, job.deaths.front());
  return job.processes.front().is_forecast ? "No clash is seen" : "No cause found";
}

Markup verdict_section(const Diagnosis& job) {
  Markup markup;
  markup.add("<h1>{}</h1>\n", verdict_title(job));
  if (!job.waits.empty()) {
    const std::vector<RankWait> waits = folded_waits(job, kMaxWaits);
    markup.add("<p class=lead>");
    for (const RankWait& wait : waits) markup.add("<span>{}</span> ", wait.sentence);
    markup.add("</p>\n");
  }
  add_cards(markup, job);
  add_unread(markup, job);
  if (job.processes.empty()) return markup;
  // The text also says what the other ranks do, and how far a log can be trusted.
  const bool says_more = job.findings.empty() || job.processes.front().log;
  markup.add("<details class=as-text{}><summary>As text, to paste into a ticket</summary>",
             says_more ? " open" : "");
  add_lines(markup,
            job.processes.front().is_forecast ? render_check(job, {}) : render_why(job, {}));
  markup.add("</details>\n");
  return markup;
}

}  // namespace mpiwhy::html
