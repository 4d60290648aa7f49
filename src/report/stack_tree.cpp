#include "report/stack_tree.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/rank_set.h"
#include "base/text.h"
#include "report/stack_text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kDeepestIndent = 40;
constexpr std::size_t kLongestRun = 12;  // of frames without a branch

struct Branch {
  std::string label;
  std::vector<std::size_t> processes;
  std::size_t threads = 0;
  bool is_python = false;
  std::map<std::string, std::size_t> children;
};

class StackTree {
 public:
  StackTree(Page& page, const Job& job) : page_(page), job_(job), branches_(1) {}

  void add(std::size_t index, const Thread& thread) {
    const Snapshot& process = job_.processes[index];
    const bool all = page_.style().all;
    const std::vector<Frame> frames = all ? thread.frames : program_frames(process, thread);
    std::vector<std::string> labels;
    std::set<std::string> python_labels;
    if (thread.cut_because) labels.push_back(fmt::format("(unknown: {})", *thread.cut_because));
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      // Where a running thread happens to be inside its function would keep alike ranks apart.
      Frame shown = *frame;
      if (!all && !thread.wait && !thread.mpi && !process.crash && frame + 1 == frames.rend()) {
        shown.line.reset();
        if (!shown.function && shown.module) shown.function = "code";
      }
      labels.push_back(frame_line(shown, all) + (frame->folded != 0 ? ", in a recursion" : ""));
      if (frame->is_python) python_labels.insert(labels.back());
    }
    if (thread.mpi && !all) labels.push_back(thread.mpi->name);
    if (!all && thread.wait && thread.wait->kind == Wait::Kind::kOpenMp)
      labels.emplace_back("an OpenMP barrier");
    std::size_t at = 0;
    for (const std::string& label : labels) {
      const auto [child, is_new] = branches_[at].children.try_emplace(label, branches_.size());
      at = child->second;
      if (is_new) branches_.push_back({label});
      Branch& branch = branches_[at];
      if (branch.processes.empty() || branch.processes.back() != index)
        branch.processes.push_back(index);
      ++branch.threads;
      branch.is_python = python_labels.contains(label);
    }
  }

  void write(std::size_t parent, std::size_t indent) {
    std::vector<std::size_t> children;
    for (const auto& [label, child] : branches_[parent].children) children.push_back(child);
    std::sort(children.begin(), children.end(), [&](std::size_t a, std::size_t b) {
      return std::pair(branches_[a].processes.size(), a) <
             std::pair(branches_[b].processes.size(), b);
    });
    for (const std::size_t child : children) write_run(child, indent);
  }

 private:
  std::string who(const Branch& branch) const {
    const std::vector<int> ranks = job_.ranks_of(branch.processes);
    const std::string threads = counted(branch.threads, "thread");
    if (ranks.empty()) return fmt::format("[{}] ", threads);
    return fmt::format("[{}{}] ", RankSet::of(ranks).text(),
                       branch.threads == branch.processes.size() ? "" : "; " + threads);
  }

  // Frames that the same threads share are not indented further.
  void write_run(std::size_t first, std::size_t indent) {
    std::vector<std::size_t> run = {first};
    while (branches_[run.back()].children.size() == 1) {
      const std::size_t next = branches_[run.back()].children.begin()->second;
      if (branches_[next].threads != branches_[first].threads) break;
      run.push_back(next);
    }
    page_.write(indent, Tone::kStrong, who(branches_[first]), branches_[first].label);
    const std::size_t inner = std::min(indent + 2, kDeepestIndent);
    // The outer frames give way, but Python's only if there are too many of those alone.
    const auto is_python = [&](std::size_t each) { return branches_[each].is_python; };
    std::size_t excess =
        page_.style().all || run.size() <= kLongestRun ? 0 : run.size() - kLongestRun + 1;
    const bool keeps_python =
        std::count_if(run.begin() + 1, run.end(), is_python) + 2 < std::ptrdiff_t{kLongestRun};
    std::size_t hidden = 0;
    for (const std::size_t each : std::span(run).subspan(1)) {
      if (excess != 0 && !(keeps_python && is_python(each))) {
        --excess;
        ++hidden;
        continue;
      }
      if (hidden != 0)
        page_.write(inner, fmt::format("... {}", counted(std::exchange(hidden, 0), "frame")));
      page_.write(inner, branches_[each].label);
    }
    write(run.back(), inner);
  }

  Page& page_;
  const Job& job_;
  std::vector<Branch> branches_;  // the root is first
};

}  // namespace

void write_stack_tree(Page& page, const Job& job, const std::vector<std::size_t>& processes) {
  StackTree tree(page, job);
  std::size_t idle = 0;
  for (const std::size_t index : processes) {
    const Snapshot& process = job.processes[index];
    for (const Thread& thread : process.threads) {
      const bool is_idle = thread.role != Thread::Role::kProgram && thread.wait &&
                           !thread.wait->owner && &thread != process.crashed_thread();
      if (is_idle && !page.style().all) {
        ++idle;
      } else {
        tree.add(index, thread);
      }
    }
  }
  tree.write(0, 2);
  if (idle != 0)
    page.write(2, fmt::format("Left out: {}, and MPI's inner frames. --all shows them.",
                              counted(idle, "idle helper thread")));
}

}  // namespace mpiwhy
