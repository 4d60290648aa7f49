#include "diagnose/hang/hang.h"

#include <algorithm>
#include <unordered_set>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "diagnose/hang/deadlocks.h"
#include "diagnose/hang/laggards.h"
#include "diagnose/hang/rank_waits.h"
#include "diagnose/hang/same_collective.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

using Nodes = WaitGraph::Nodes;

// Threads that only wait to be woken are taken to be idle, so that their rank is a straggler.
std::vector<Nodes> firm_knots(JobGraph& graph) {
  while (true) {
    std::vector<Nodes> knots = graph.graph().knots();
    bool has_changed = false;
    for (const Nodes& knot : knots) {
      if (!is_only_ownerless(graph, knot)) continue;
      for (const WaitGraph::Node index : knot) {
        if (graph.node(index).edge == GraphNode::Edge::kOwnerless) graph.graph().set_free(index);
      }
      has_changed = true;
    }
    if (!has_changed) return knots;
  }
}

std::vector<Finding> find_deadlocks(JobGraph& graph, const std::vector<bool>& is_explained) {
  const std::vector<Nodes> knots = firm_knots(graph);
  const auto is_dead_rank = [&](const Nodes& knot) {
    return knot.size() == 1 && graph.node(knot.front()).thread == nullptr;
  };
  const bool has_death = std::any_of(knots.begin(), knots.end(), is_dead_rank);
  std::vector<Finding> findings;
  for (const Nodes& knot : knots) {
    if (is_dead_rank(knot)) continue;
    Finding finding = explain_knot(graph, knot);
    const Snapshot& first = graph.job().processes[finding.processes.front()];
    // A death ends a job in mid-stride, and one look at a running job shows any order of calls.
    const bool is_glimpse = first.samples == 1 && finding.id != "thread-deadlock";
    if (is_glimpse && (has_death || (finding.severity == Severity::kHazard && !first.from_core &&
                                     first.run_state != RunState::kHeld)))
      continue;
    if (is_explained[finding.processes.front()] &&
        (!first.crash || finding.shown_thread != first.crash->tid))
      finding.severity = Severity::kHazard;
    findings.push_back(std::move(finding));
  }
  return findings;
}

// Cycles that only a sleeping thread could break. Nothing shows that it will not.
std::vector<Finding> find_open_cycles(const Diagnosis& job, const std::vector<std::size_t>& members,
                                      const std::vector<bool>& is_explained) {
  const auto has_sleeper = [&](std::size_t index) {
    const Snapshot& process = job.processes[index];
    return std::any_of(process.threads.begin(), process.threads.end(), [&](const Thread& each) {
      return each.role == Thread::Role::kProgram && each.wait && each.tid != process.pid;
    });
  };
  if (std::none_of(members.begin(), members.end(), has_sleeper)) return {};
  JobGraph graph(job, members, JobGraph::Sleepers::kNeverSend);
  std::vector<Finding> findings = find_deadlocks(graph, is_explained);
  for (Finding& finding : findings) {
    finding.severity = Severity::kHazard;
    finding.certainty = Certainty::kPossible;
    finding.evidence.emplace_back(
        "another thread of these ranks sleeps or does I/O, and may yet make an MPI call");
  }
  return findings;
}

// Those that say the same of other ranks become one, with the first one's evidence.
std::vector<Finding> merged(const Diagnosis& job, std::vector<Finding> findings) {
  std::vector<Finding> result;
  for (Finding& finding : findings) {
    Finding* same = find_first(result, [&](const Finding& each) {
      return each.summary == finding.summary && each.certainty == finding.certainty &&
             each.severity == finding.severity;
    });
    if (same == nullptr) {
      result.push_back(std::move(finding));
      continue;
    }
    add_once(
        same->evidence,
        std::string(
            "the other ranks that are named have the same finding; the evidence is of the first"));
    same->processes.insert(same->processes.end(), finding.processes.begin(),
                           finding.processes.end());
    same->absent_ranks.insert(same->absent_ranks.end(), finding.absent_ranks.begin(),
                              finding.absent_ranks.end());
  }
  for (Finding& finding : result) {
    std::unordered_set<std::size_t> seen;
    std::erase_if(finding.processes, [&](std::size_t each) { return !seen.insert(each).second; });
    const std::vector<int> ranks = job.ranks_to_blame(finding);
    finding.summary.replace(finding.summary.find("{}"), 2,
                            ranks.empty() ? process_name(job.processes[finding.processes.front()])
                                          : ranks_in_words(ranks));
  }
  return result;
}

}  // namespace

Hang diagnose_hang(const Diagnosis& job, const std::vector<std::size_t>& explained) {
  Hang hang;
  std::vector<bool> is_explained(job.processes.size());
  for (const std::size_t index : explained) is_explained[index] = true;
  std::vector<bool> is_blamed = is_explained;
  for (const auto& members : job.by_job()) {
    JobGraph graph(job, members);
    std::vector<Finding> findings = find_deadlocks(graph, is_explained);
    if (findings.empty() && explained.empty()) findings = find_mismatches_in_same_call(graph);
    if (findings.empty() && explained.empty())
      findings = find_open_cycles(job, members, is_explained);
    for (const Finding& finding : findings) {
      for (const std::size_t index : finding.processes) is_blamed[index] = true;
    }
    for (Finding& finding : find_laggards(graph, is_blamed)) findings.push_back(std::move(finding));
    for (Finding& finding : merged(job, std::move(findings)))
      hang.findings.push_back(std::move(finding));
    std::vector<RankWait> waits = describe_waits(graph);
    if (hang.waits.empty()) hang.waits.swap(waits);
    for (RankWait& wait : waits) hang.waits.push_back(std::move(wait));
  }
  return hang;
}

}  // namespace mpiwhy
