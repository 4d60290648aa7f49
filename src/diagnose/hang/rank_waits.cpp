#include "diagnose/hang/rank_waits.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/rank_set.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;

// All but its processes and its sentence.
RankWait wait_of(const JobGraph& graph, const GraphNode& node, const std::string& call) {
  RankWait wait;
  wait.call = call;
  wait.is_guessed = node.is_guessed;
  if (node.edge == GraphNode::Edge::kNccl) {
    wait.awaited = graph.outside_nccl();
    wait.needs_all = false;
    wait.whom = fmt::format("NCCL's peers, perhaps {}", ranks_in_words(wait.awaited));
    return wait;
  }
  const Operation& mpi = *node.thread->mpi;
  const Collective* collective = node.collective ? &graph.collectives()[*node.collective] : nullptr;
  wait.awaited = collective != nullptr ? collective->absent : node.awaited;
  if (wait.awaited.empty()) {
    wait.needs_all = false;
    wait.whom = node.is_guessed ? "a rank that is unknown" : "any rank";
    return wait;
  }
  wait.needs_all = wait.awaited.size() == 1 ||
                   (collective != nullptr ? collective->needs_all
                                          : mpi.kind != CallKind::kWaitAny && !mpi.needs_only_some);
  wait.whom = (wait.needs_all          ? ""
               : collective != nullptr ? "some of "
                                       : "any of ") +
              ranks_in_words(wait.awaited);
  return wait;
}

}  // namespace

Nodes waiting_threads(const JobGraph& graph) {
  Nodes waiters;
  for (const auto& [rank, index] : graph.ranks()) {
    if (graph.graph().is_free(index)) continue;
    const Nodes& actors = graph.graph().waits_of(index).front();
    const auto works = [&](Node each) {
      const Thread& thread = *graph.node(each).thread;
      return graph.graph().is_free(each) && thread.moved && (thread.mpi || !thread.wait);
    };
    if (std::any_of(actors.begin(), actors.end(), works)) continue;
    for (const Node actor : actors) {
      const GraphNode::Edge edge = graph.node(actor).edge;
      if (edge == GraphNode::Edge::kMpi || edge == GraphNode::Edge::kNccl) waiters.push_back(actor);
    }
  }
  return waiters;
}

std::vector<RankWait> describe_waits(const JobGraph& graph) {
  std::vector<RankWait> waits;
  // The words alone would not do: they leave out the middle of a long list.
  const auto is_before = [&](std::size_t a, std::size_t b) {
    return std::tie(waits[a].awaited, waits[a].call, waits[a].whom) <
           std::tie(waits[b].awaited, waits[b].call, waits[b].whom);
  };
  std::set<std::size_t, decltype(is_before)> distinct(is_before);
  const auto index_of = [&](RankWait wait) {
    waits.push_back(std::move(wait));
    // Mostly, a later rank waits for later ranks.
    const std::size_t index = *distinct.insert(distinct.end(), waits.size() - 1);
    if (index != waits.size() - 1) waits.pop_back();
    return index;
  };
  // The threads of a collective, and those in NCCL, share a list that may be as long as the job.
  std::map<std::pair<std::optional<std::size_t>, std::string>, std::size_t> shared;
  for (const Node index : waiting_threads(graph)) {
    const GraphNode& node = graph.node(index);
    const std::string call =
        node.thread->mpi ? node.thread->mpi->name : node.thread->wait->call.value_or("NCCL");
    const auto known = shared.find({node.collective, call});
    const std::size_t at =
        known != shared.end() ? known->second : index_of(wait_of(graph, node, call));
    if (known == shared.end() && (node.collective || node.edge == GraphNode::Edge::kNccl))
      shared[{node.collective, call}] = at;
    std::vector<std::size_t>& group = waits[at].processes;
    if (group.empty() || group.back() != *node.process) group.push_back(*node.process);
  }
  for (RankWait& wait : waits) {
    const std::vector<int> ranks = graph.job().ranks_of(wait.processes);
    wait.sentence = fmt::format("{} wait{} in {} for {}.", capitalized(ranks_in_words(ranks)),
                                ranks.size() == 1 ? "s" : "", wait.call, wait.whom);
  }
  // They are in rank order so far.
  const auto is_larger = [](const RankWait& a, const RankWait& b) {
    return a.processes.size() > b.processes.size();
  };
  if (!std::is_sorted(waits.begin(), waits.end(), is_larger))
    std::stable_sort(waits.begin(), waits.end(), is_larger);
  return waits;
}

}  // namespace mpiwhy
