#include "diagnose/hang/rounds.h"

#include <algorithm>

#include "base/rank_set.h"
#include "diagnose/hang/deadlocks.h"
#include "model/activity.h"

namespace mpiwhy {
namespace {

using Nodes = WaitGraph::Nodes;

constexpr std::size_t kMostRoundsTold = 4;
// A collective of more elements may take so long that those who finish first get ahead.
constexpr int kLargestQuickCount = 1 << 20;

const MpiCall& call_of(const JobGraph& graph, const Nodes& group) {
  return *graph.node(group.front()).thread->mpi;
}

// The first round in which the two made different calls.
std::optional<std::uint64_t> parting_round(const MpiCall& a, const MpiCall& b) {
  for (const auto& [round, name] : a.recent_collectives) {
    const auto other = b.recent_collectives.find(round);
    if (other != b.recent_collectives.end() && other->second != name) return round;
  }
  return std::nullopt;
}

std::vector<int> ranks_in(const JobGraph& graph, const Nodes& group) {
  std::vector<int> ranks;
  for (const WaitGraph::Node each : group) ranks.push_back(*graph.node(each).rank);
  return ranks;
}

std::optional<Finding> judge(const JobGraph& graph, const Collective& collective) {
  std::map<std::uint64_t, Nodes> by_round;
  bool all_are_watched = true;
  for (const WaitGraph::Node each : collective.inside) {
    const MpiCall& call = *graph.node(each).thread->mpi;
    // Two communicators may have the same members.
    if (!call.round || !call.communicator ||
        !(call.communicator->is_world || call.communicator->context))
      return std::nullopt;
    by_round[*call.round].push_back(each);
    all_are_watched = all_are_watched && graph.process_of(each).samples > 1;
  }
  if (by_round.size() < 2) return std::nullopt;
  std::vector<Nodes> groups;
  groups.reserve(by_round.size());
  for (auto& [round, group] : by_round) groups.push_back(std::move(group));
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Nodes& a, const Nodes& b) { return a.size() > b.size(); });
  const MpiCall& usual = call_of(graph, groups[0]);
  const MpiCall& odd = call_of(graph, groups[1]);
  const auto parted = parting_round(usual, odd);
  // Without that, they may just be waiting for a rank that is late, or be on their way.
  const bool is_stuck = all_are_watched && collective.absent.empty();
  if (!parted && !(is_stuck && usual.count.value_or(0) <= kLargestQuickCount)) return std::nullopt;

  Finding finding{
      "collective-mismatch", parted && is_stuck ? Certainty::kProved : Certainty::kLikely,
      collective.absent.empty() ? Severity::kCause : Severity::kHazard,
      fmt::format(
          "all are in {}, but not in the same round: the count of collectives differs in {{}}",
          usual.awaited_collective.value_or(usual.name))};
  for (const Nodes& group :
       std::span(groups).subspan(groups[0].size() > groups[1].size() ? 1 : 0)) {
    if (finding.processes.empty()) finding.shown_thread = graph.node(group.front()).thread->tid;
    for (const WaitGraph::Node each : group) finding.processes.push_back(*graph.node(each).process);
  }
  for (const Nodes& group : std::span(groups).first(std::min(groups.size(), kMostRoundsTold))) {
    finding.evidence.push_back(fmt::format(
        "{}{} {}", group.size() > 1 ? "each of " : "", ranks_in_words(ranks_in(graph, group)),
        activity(graph.process_of(group.front()), *graph.node(group.front()).thread)));
  }
  if (parted) {
    finding.evidence.push_back(
        fmt::format("collective {} there was {} in rank {}, but {} in rank {}", *parted,
                    usual.recent_collectives.at(*parted), *graph.node(groups[0].front()).rank,
                    odd.recent_collectives.at(*parted), *graph.node(groups[1].front()).rank));
  }
  finding.evidence.push_back(sampling_evidence(graph.process_of(groups[0].front())));
  finding.fix = {
      "Look before this call for a collective that only some ranks made. One like MPI_Bcast or "
      "MPI_Reduce can return without the others, so the hang comes later than the mistake."};
  return finding;
}

}  // namespace

std::vector<Finding> find_ranks_out_of_step(const JobGraph& graph) {
  std::vector<Finding> findings;
  for (const Collective& collective : graph.collectives()) {
    if (auto finding = judge(graph, collective)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace mpiwhy
