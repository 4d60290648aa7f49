// The merged stacks, as a tree that folds without any script.

#include "base/containers.h"
#include "report/html/sections.h"
#include "report/views/headline.h"
#include "report/views/stack_tree.h"

namespace mpiwhy::html {
namespace {

// These keep the page small enough to mail, and within the depth that browsers allow.
constexpr std::size_t kMaxLines = 3000;
constexpr std::size_t kMaxBranches = 100;
constexpr std::size_t kDeepest = 100;
constexpr std::size_t kMaxLinesInTheOpen = 80;

class TreeMarkup {
 public:
  TreeMarkup(Markup& markup, const Diagnosis& job, const std::vector<RankEntry>& entries)
      : markup_(markup), job_(job), entries_(entries) {}

  void add_trees(bool all) {
    lines_ = 0;
    // Processes that are no ranks share one tree.
    std::vector<std::vector<std::size_t>> jobs;
    std::vector<std::size_t> others;
    for (auto& each : job_.by_job()) {
      if (entries_[each.front()].rank) {
        jobs.push_back(std::move(each));
      } else {
        others.push_back(each.front());
      }
    }
    if (!others.empty()) jobs.push_back(std::move(others));
    for (const std::vector<std::size_t>& processes : jobs) {
      if (jobs.size() > 1) markup_.add("<h3>{}</h3>", subject(job_, processes));
      tree_ = merge_stacks(job_, processes, all);
      total_ = processes.size();
      add_children(tree_.runs.front(), 0);
    }
  }

 private:
  // The rarest branches, and always the commonest.
  void add_children(const StackRun& parent, std::size_t depth) {
    std::size_t left_out = 0;
    for (std::size_t i = 0; i < parent.children.size(); ++i) {
      const bool is_last = i + 1 == parent.children.size();
      if (depth < kDeepest && (is_last || (i < kMaxBranches && lines_ < kMaxLines))) {
        add_run(tree_.runs[parent.children[i]], depth);
      } else {
        ++left_out;
      }
    }
    if (left_out != 0) {
      markup_.add(
          "<p class=note>Left out: {} more {}. <code>mpiwhy ranks --all</code> has them.</p>",
          left_out, left_out == 1 ? "branch" : "branches");
    }
  }

  void add_run(const StackRun& run, std::size_t depth) {
    const bool is_blamed =
        all_of(run.processes, [&](std::size_t each) { return entries_[each].is_blamed; });
    const bool folds = run.lines.size() > 1 || !run.children.empty();
    if (folds) {
      markup_.add("<details class=run{}><summary>", lines_ < kMaxLinesInTheOpen ? " open" : "");
    } else {
      markup_.add("<div class='run leaf'>");
    }
    markup_.add("<b class='owners{}'>{}</b> <span class=frame>{}</span>",
                is_blamed ? " blamed" : "", owners_of(job_, run, false), run.lines.front().text);
    if (total_ > 1) {
      markup_.add(" <span class=share>{} <meter value={} max={} aria-hidden=true></meter></span>",
                  run.processes.size(), run.processes.size(), total_);
    }
    lines_ += run.lines.size();
    if (!folds) return markup_.add("</div>\n");
    markup_.add("</summary>");
    for (const StackRun::Line& line : std::span(run.lines).subspan(1))
      markup_.add("<div class=frame>{}</div>", line.text);
    add_children(run, depth + 1);
    markup_.add("</details>\n");
  }

  Markup& markup_;
  const Diagnosis& job_;
  const std::vector<RankEntry>& entries_;
  StackTree tree_;
  std::size_t total_ = 0;
  std::size_t lines_ = 0;
};

bool has_stack(const Snapshot& process) {
  return any_of(process.threads, [](const Thread& each) { return !each.frames.empty(); });
}

}  // namespace

Markup stacks_section(const Diagnosis& job, const std::vector<RankEntry>& entries) {
  Markup markup;
  if (!any_of(job.processes, has_stack)) return markup;
  markup.add(
      "<p class='tools scripted' hidden><input id=stack-search type=search "
      "placeholder='Search frames  ( / )' aria-label='Search frames'> "
      "<button id=unfold>Unfold all</button> <button id=fold>Fold all</button> "
      "<output id=matches aria-live=polite></output></p>\n");
  TreeMarkup trees(markup, job, entries);
  markup.add("<div class='card tree'>");
  trees.add_trees(false);
  markup.add(
      "</div><p class=note>The outermost frame comes first, and so does the branch with the "
      "fewest ranks.</p>\n<details id=every-frame><summary>With helper threads and MPI's inner "
      "frames</summary><div class='card tree'>");
  trees.add_trees(true);
  markup.add("</div></details>\n");
  return markup;
}

}  // namespace mpiwhy::html
