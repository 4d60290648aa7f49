// thread-deadlock, collective-mismatch, message-mismatch and mpi-deadlock: what a knot of waits
// means.
#include <algorithm>
#include <map>
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/hang/collective_mismatch.h"
#include "diagnose/hang/stillness.h"
#include "diagnose/hang/thread_knots.h"
#include "diagnose/hang/window_locks.h"
#include "diagnose/rules.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

using Edge = GraphNode::Edge;
using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;

constexpr std::size_t kMaxLinks = 8;
constexpr std::size_t kLinksBeforeCut = 4;

class KnotExplainer {
 public:
  KnotExplainer(const JobGraph& graph, const Nodes& knot) : graph_(graph) {
    for (const Node index : knot) {
      if (graph.node(index).thread == nullptr) continue;
      threads_.push_back(index);
      if (graph.node(index).edge == Edge::kOperation) in_operation_.push_back(index);
      if (graph.node(index).waits_for_holding_rank()) on_files_.push_back(index);
    }
  }

  // Adds what holds for every kind of knot.
  std::optional<Finding> completed(std::optional<Finding> found) const {
    if (!found) return std::nullopt;
    Finding& finding = *found;
    if (has_wait(Wait::Kind::kGil)) {
      finding.fix.insert(finding.fix.begin(),
                         "Let the extension release the GIL around that blocking call: "
                         "Py_BEGIN_ALLOW_THREADS, \"with nogil\" or gil_scoped_release.");
    }
    judge(finding);
    explain_python_exit(finding);
    return found;
  }

  std::optional<Finding> thread_deadlock() const {
    if (!in_operation_.empty() || !on_files_.empty()) return std::nullopt;
    Finding finding{Certainty::kProved};
    blame(graph_, threads_, finding);
    finding.evidence = links();
    explain_thread_knot(graph_, threads_, finding);
    return finding;
  }

  std::optional<Finding> cycle_through_file() const {
    if (on_files_.empty()) return std::nullopt;
    Finding finding{Certainty::kProved};
    Nodes blamed = on_files_;
    append(blamed, in_operation_);
    blame(graph_, blamed, finding);
    finding.evidence = links();
    const Wait& wait = *thread(on_files_.front()).wait;
    const bool is_lock = wait.on_file->kind == FileWait::Kind::kLock;
    finding.summary = fmt::format("a closed cycle of waits through {} holds {{}}",
                                  is_lock ? "a file's lock" : "a pipe");
    const std::string file = wait.file.value_or("the file");
    if (!is_lock) {
      finding.fix = {fmt::format(
          "Let the rank at the other end of {} read, write or close it before it waits for others.",
          file)};
    } else if (in_operation_.empty()) {
      finding.fix = {"Lock these files in one order in every rank."};
    } else {
      finding.fix = {
          fmt::format("Release the lock on {} before {}, or let one rank write the file.", file,
                      call(in_operation_.front()).name)};
    }
    const auto is_elsewhere = [&](Node waiter) {
      return any_of(node(waiter).awaited, [&](int rank) {
        return graph_.process_of(graph_.node_of_rank(rank)).host != graph_.process_of(waiter).host;
      });
    };
    const auto is_on_pipe = [&](Node each) {
      return thread(each).file_wait()->kind != FileWait::Kind::kLock;
    };
    if (any_of(on_files_, is_elsewhere)) {
      finding.certainty = Certainty::kLikely;
      finding.evidence.emplace_back(
          "a holder is on another node; its file has the same name and inode number");
    } else if (any_of(on_files_, is_on_pipe)) {
      finding.certainty = Certainty::kLikely;  // Any process may yet open a FIFO.
    }
    return finding;
  }

  std::optional<Finding> cycle_through_window() const {
    std::optional<Finding> finding = explain_window_lock(graph_, in_operation_);
    if (finding) append(finding->evidence, links());
    return finding;
  }

  std::optional<Finding> different_collectives() const {
    const auto is_collective = [&](Node each) { return call(each).is_collective(); };
    const auto is_in_another = [&](Node each) {
      return node(each).collective != node(in_operation_.front()).collective;
    };
    if (has_lock() || !all_of(in_operation_, is_collective) ||
        !any_of(in_operation_, is_in_another))
      return std::nullopt;
    const std::optional<Finding> of_groups = explain_different_groups(graph_, in_operation_);
    Finding finding = of_groups ? *of_groups : explain_different_collectives(graph_, in_operation_);
    if (finding.processes.size() == in_operation_.size()) show_odd_one(finding);
    const std::vector<std::string> lines = links();
    finding.evidence.insert(finding.evidence.begin(), lines.begin(), lines.end());
    return finding;
  }

  std::optional<Finding> message_mismatch() const {
    Finding finding{Certainty::kProved};
    bool tag_differs = false;
    for (const Node index : in_operation_) {
      for (const Transfer& receive : call(index).outstanding) {
        if (receive.kind != Transfer::Kind::kReceive) continue;
        const auto stray = graph_.messages().near_miss(*node(index).rank, receive);
        if (!stray) continue;
        const auto& [sender, message] = *stray;
        if (finding.processes.empty()) {
          tag_differs = may_be_same(receive.communicator, message->communicator);
          finding.shown_thread = thread(index).tid;
        }
        finding.processes.push_back(*node(index).process);
        if (const auto process = node(graph_.node_of_rank(sender)).process)
          finding.processes.push_back(*process);
        if (finding.evidence.size() < kLinksBeforeCut) {
          finding.evidence.push_back(fmt::format(
              "rank {} has {}, but what rank {} sent it has tag {}, on {}", *node(index).rank,
              describe(receive), sender, message->tag ? std::to_string(*message->tag) : "unknown",
              describe(message->communicator)));
        }
      }
    }
    if (finding.processes.empty()) return std::nullopt;
    const std::string_view what = tag_differs ? "tag" : "communicator";
    finding.summary = fmt::format(
        "a message was sent with another {} than its receive wants, between {{}}", what);
    append(finding.evidence, links());
    finding.fix = {fmt::format(
        "Make the sender and the receiver agree on the {}, and on the order of their messages.",
        what)};
    return finding;
  }

  Finding mpi_deadlock() const {
    Finding finding{Certainty::kProved};
    finding.evidence = links();
    Nodes finalizing;
    Nodes others;
    std::vector<std::string> names;
    bool all_send = true;
    for (const Node index : in_operation_) {
      (call(index).kind == CallKind::kFinalize ? finalizing : others).push_back(index);
      add_once(names, call(index).name);
      const auto is_send = [](const Transfer& each) { return each.kind == Transfer::Kind::kSend; };
      const auto& transfers = call(index).outstanding;
      all_send = all_send && !transfers.empty() && all_of(transfers, is_send);
    }
    if (!finalizing.empty() && !others.empty()) {
      const bool left_early = finalizing.size() <= others.size();
      blame(graph_, left_early ? finalizing : others, finding);
      finding.summary =
          left_early ? "MPI_Finalize was called by {}, while another rank still waits for a "
                       "message to pass"
                     : "other ranks have called MPI_Finalize, but a message is still awaited by {}";
      finding.fix = {
          "Pair every receive and send before MPI_Finalize: look for a wrong peer, a loop count "
          "that differs, or an error path. On an error, call MPI_Abort."};
      return finding;
    }
    blame(graph_, in_operation_, finding);
    show_odd_one(finding);
    std::sort(names.begin(), names.end());
    finding.summary = fmt::format("a closed cycle of waits in {} holds {{}}", list_in_words(names));
    finding.fix = {all_send ? "A large send returns only once it is received, and so does any "
                              "MPI_Ssend. Post the receives "
                              "first with MPI_Irecv, or use MPI_Sendrecv."
                            : "Let one of them send first, use MPI_Sendrecv, or post the receives "
                              "with MPI_Irecv and wait after the sends."};
    const auto is_collective = [&](Node each) { return call(each).is_collective(); };
    if (any_of(in_operation_, is_collective) && !all_of(in_operation_, is_collective) &&
        !all_send) {
      finding.fix = {
          "Some of them have gone on to a collective while a message is still awaited. Check the "
          "peer of that message, and that every rank makes the same calls in the same order."};
    }
    if (any_of(in_operation_, [&](Node each) { return call(each).joins_two_groups(); })) {
      finding.certainty = Certainty::kLikely;
      finding.fix = {
          "Give each leader the other group's leader as remote_leader, by its rank in the peer "
          "communicator, and both the same tag. Every member of both groups must make the call."};
    }
    if (all_of(in_operation_, [&](Node each) { return graph_.waits_in_group(each); })) {
      finding.fix = {
          "Pair each send with a recv in its peer, in an order that lets one of them go first, or "
          "post them together with batch_isend_irecv. Issue each collective in all members."};
    }
    if (has_lock())
      finding.fix.insert(finding.fix.begin(), "Hold no lock across a blocking MPI call.");
    return finding;
  }

 private:
  const GraphNode& node(Node index) const { return graph_.node(index); }
  const Thread& thread(Node index) const { return *node(index).thread; }
  const Operation& call(Node index) const { return *node(index).operation; }

  // Of ranks that are all to blame, a report shows the first. That should be the one whose function
  // and line the fewest ranks share, and among those, one that waits for a message.
  void show_odd_one(Finding& finding) const {
    std::map<std::string, std::size_t> ranks_at;
    const auto names_of_place = [&](Node each) {
      const Frame* place = graph_.process_of(each).place_of(thread(each));
      return place != nullptr ? std::array{short_name(*place), describe(*place)}
                              : std::array<std::string, 2>();
    };
    for (const Node index : in_operation_) {
      const auto collective = node(index).collective;
      for (const std::string& name : names_of_place(index))
        ranks_at[name] = std::max(ranks_at[name] + 1,
                                  collective ? graph_.collectives()[*collective].inside.size() : 0);
    }
    Nodes nodes = in_operation_;
    const auto key = [&](Node each) {
      const auto [function, line] = names_of_place(each);
      return std::tuple(ranks_at[function], ranks_at[line], call(each).is_collective());
    };
    const auto odd = std::min_element(nodes.begin(), nodes.end(),
                                      [&](Node a, Node b) { return key(a) < key(b); });
    if (odd == nodes.end()) return;
    std::rotate(nodes.begin(), odd, odd + 1);
    finding.processes.clear();
    blame(graph_, nodes, finding);
  }

  bool has_ownerless_wait() const {
    return any_of(threads_, [&](Node each) { return node(each).edge == Edge::kOwnerless; });
  }

  bool has_lock() const {
    return any_of(threads_, [&](Node each) {
      return node(each).edge == Edge::kOwner && !thread(each).wait->is_for_a_thread();
    });
  }

  bool has_wait(Wait::Kind kind) const {
    return any_of(threads_, [&](Node each) {
      return node(each).edge == Edge::kOwner && thread(each).wait->kind == kind;
    });
  }

  // Ranks that Python's exit took into MPI_Finalize are to blame, even if they are the majority.
  void explain_python_exit(Finding& finding) const {
    Nodes failed = in_operation_;
    std::erase_if(failed, [&](Node each) {
      const auto& python = graph_.process_of(each).python;
      return call(each).kind != CallKind::kFinalize || !python || !python->has_failed();
    });
    if (failed.empty()) return;
    finding.processes.clear();
    blame(graph_, failed, finding);
    const Snapshot& first = graph_.process_of(failed.front());
    finding.summary =
        "an uncaught Python exception ended {}, and MPI_Finalize now waits there for the others";
    finding.evidence.insert(
        finding.evidence.begin(),
        first.python->exception
            ? fmt::format("{} raised {}", process_name(first), *first.python->exception)
            : fmt::format("Python is exiting with status 1 in {}, as it does after a traceback",
                          process_name(first)));
    // From 3.13, sys.exit(1) looks the same.
    if (!first.python->exception)
      finding.certainty = std::min(finding.certainty, Certainty::kLikely);
    finding.fix = {
        "Mend that exception: its traceback is in that rank's error output.",
        "Start the program as python -m mpi4py SCRIPT, which calls MPI_Abort on an exception."};
  }

  // A large collective whose peers are unknown may just be slow: the others may have finished it.
  bool may_be_slow(Node index) const {
    return node(index).edge == Edge::kOperation && call(index).is_mpi() &&
           call(index).kind == CallKind::kCollective && call(index).may_be_large() &&
           call(index).internal_peers.empty();
  }

  // Its GPU may be busy with something else, or another thread may yet issue what is missing.
  bool may_leave_group_wait(Node index) const {
    if (node(index).edge != Edge::kOperation || !graph_.waits_in_group(index)) return false;
    const Snapshot& process = graph_.process_of(index);
    const auto runs_program = [&](const Thread& each) {
      return !each.operation && any_of(each.frames, is_users_python);
    };
    return thread(index).gpu_wait() != nullptr || any_of(process.threads, runs_program) ||
           (call(index).string_tag && process.operations.size() > 1);
  }

  void judge(Finding& finding) const {
    bool is_inferred = has_ownerless_wait();
    bool is_guessed = false;
    bool polls = false;
    bool seen_once = false;
    for (const Node index : threads_) {
      is_inferred = is_inferred || may_be_slow(index) || may_leave_group_wait(index) ||
                    (node(index).edge == Edge::kOperation && call(index).frees_its_group()) ||
                    (node(index).edge != Edge::kOperation && thread(index).wait->owner_inferred);
      polls = polls || (node(index).edge == Edge::kOperation && call(index).polls);
      is_guessed = is_guessed || node(index).is_guessed;
      seen_once = seen_once || graph_.process_of(index).samples == 1;
    }
    if (is_inferred) finding.certainty = std::min(finding.certainty, Certainty::kLikely);
    if (is_guessed || (in_operation_.empty() && seen_once && has_ownerless_wait())) {
      finding.certainty = Certainty::kPossible;
      finding.evidence.emplace_back(
          polls ? "one of them only polls, and its loop may have another way out"
                : "what one of them waits for could not be read, and is a guess");
      const auto& mpi = graph_.process_of(threads_.front()).mpi;
      if (!polls && mpi && !mpi->is_recorded && !graph_.waits_in_group(threads_.front()))
        finding.fix.emplace_back(
            "To be sure, run again with libmpiwhy-recorder.so preloaded: the recorder would show "
            "it.");
    }
    limit_to(stillness_of(graph_, threads_), finding);
  }

  // One line for each thread; the threads of a collective share theirs.
  std::vector<std::string> links() const {
    std::vector<std::string> lines;
    std::set<std::size_t> told;
    std::size_t count = 0;
    std::size_t lines_before_cut = 0;
    std::size_t idle = 0;
    for (const Node index : threads_) {
      const Snapshot& process = graph_.process_of(index);
      const auto collective =
          node(index).edge == Edge::kOperation ? node(index).collective : std::nullopt;
      const bool only_follows =
          node(index).edge == Edge::kOwnerless ||
          (node(index).edge == Edge::kOwner && thread(index).wait->kind == Wait::Kind::kOpenMp);
      if (only_follows && !in_operation_.empty() && thread(index).tid != process.pid) {
        ++idle;
      } else if ((collective && !told.insert(*collective).second) || ++count > kMaxLinks + 1) {
        continue;
      } else if (!collective) {
        const bool is_whole_rank =
            thread(index).tid == process.pid && node(index).edge == Edge::kOperation;
        const std::string of = process.rank ? " of " + process_name(process) : "";
        lines.push_back(fmt::format("{} {}",
                                    is_whole_rank
                                        ? process_name(process)
                                        : fmt::format("thread {}{}", thread(index).tid, of),
                                    activity(process, thread(index))));
      } else {
        append(lines, describe_members(graph_, graph_.collectives()[*collective].inside));
      }
      if (count <= kLinksBeforeCut) lines_before_cut = lines.size();
    }
    if (count > kMaxLinks + 1) {
      lines.resize(lines_before_cut);
      lines.push_back(fmt::format("and so on, through {} more", count - kLinksBeforeCut));
    }
    if (idle != 0)
      lines.push_back(
          fmt::format("their other threads ({}) wait for one of these to wake them", idle));
    return lines;
  }

  const JobGraph& graph_;
  Nodes threads_;
  Nodes in_operation_;
  Nodes on_files_;  // those that wait for another rank's lock or pipe
};

}  // namespace

std::optional<Finding> thread_deadlock(const JobGraph& graph, const Knot& knot) {
  const KnotExplainer explainer(graph, knot);
  return explainer.completed(explainer.thread_deadlock());
}

std::optional<Finding> cycle_through_file(const JobGraph& graph, const Knot& knot) {
  const KnotExplainer explainer(graph, knot);
  return explainer.completed(explainer.cycle_through_file());
}

std::optional<Finding> cycle_through_window(const JobGraph& graph, const Knot& knot) {
  const KnotExplainer explainer(graph, knot);
  return explainer.completed(explainer.cycle_through_window());
}

std::optional<Finding> different_collectives(const JobGraph& graph, const Knot& knot) {
  const KnotExplainer explainer(graph, knot);
  return explainer.completed(explainer.different_collectives());
}

std::optional<Finding> message_mismatch(const JobGraph& graph, const Knot& knot) {
  const KnotExplainer explainer(graph, knot);
  return explainer.completed(explainer.message_mismatch());
}

std::optional<Finding> mpi_deadlock(const JobGraph& graph, const Knot& knot) {
  const KnotExplainer explainer(graph, knot);
  return explainer.completed(explainer.mpi_deadlock());
}

}  // namespace mpiwhy
