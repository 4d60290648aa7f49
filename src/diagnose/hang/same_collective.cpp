// collective-mismatch where all ranks are in the same call, but rounds apart or with unlike
// arguments.
#include <algorithm>

#include "base/containers.h"
#include "base/rank_set.h"
#include "diagnose/hang/collective_mismatch.h"
#include "diagnose/hang/stillness.h"
#include "diagnose/rules.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

using Nodes = WaitGraph::Nodes;

constexpr std::size_t kMaxLines = 4;
// A collective of more elements may take so long that those who finish first get ahead.
constexpr int kLargestQuickCount = 1 << 20;

// The first round in which the two made different calls.
std::optional<std::uint64_t> parting_round(const Operation& a, const Operation& b) {
  for (const auto& [round, name] : a.recent_collectives) {
    const auto other = b.recent_collectives.find(round);
    if (other != b.recent_collectives.end() && other->second != name) return round;
  }
  return std::nullopt;
}

std::vector<int> ranks_in(const JobGraph& graph, const Nodes& group) {
  std::vector<int> ranks;
  for (const WaitGraph::Node each : group) ranks.push_back(*graph.node(each).rank);
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

}  // namespace

std::optional<Finding> rounds_apart(const JobGraph& graph, const Collective& collective) {
  std::map<std::uint64_t, Nodes> by_round;
  bool all_are_watched = true;
  for (const WaitGraph::Node each : collective.inside) {
    const Operation& call = *graph.node(each).operation;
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
  const auto size_of = [](const Nodes& each) { return each.size(); };
  sort_by(groups, size_of, std::greater());
  const Operation& usual = *graph.node(groups[0].front()).operation;
  const Operation& odd = *graph.node(groups[1].front()).operation;
  const auto parted = parting_round(usual, odd);
  // If no round shows different calls, they may just be waiting for a late rank, or still moving.
  const bool is_stuck = all_are_watched && collective.absent.empty();
  if (!parted && !(is_stuck && usual.count.value_or(0) <= kLargestQuickCount)) return std::nullopt;

  Finding finding{
      parted && is_stuck ? Certainty::kProved : Certainty::kLikely,
      collective.absent.empty() ? Severity::kCause : Severity::kHazard,
      fmt::format(
          "all are in {}, but not in the same round: the count of collectives differs in {{}}",
          usual.awaited_collective.value_or(usual.name))};
  for (const Nodes& group : std::span(groups).subspan(groups[0].size() > groups[1].size() ? 1 : 0))
    blame(graph, group, finding);
  for (const Nodes& group : std::span(groups).first(std::min(groups.size(), kMaxLines)))
    append(finding.evidence, describe_members(graph, group));
  if (parted) {
    finding.evidence.push_back(
        fmt::format("collective {} there was {} in rank {}, but {} in rank {}", *parted,
                    usual.recent_collectives.at(*parted), *graph.node(groups[0].front()).rank,
                    odd.recent_collectives.at(*parted), *graph.node(groups[1].front()).rank));
  }
  limit_to(stillness_of(graph, collective.inside), finding);
  finding.fix = {
      "Look before this call for a collective that only some ranks made. One like MPI_Bcast or "
      "MPI_Reduce can return without the others, so the hang comes later than the mistake."};
  return finding;
}

// Each rank picks the collective's algorithm from its own arguments. If those differ, all may end
// up receiving.
std::optional<Finding> nobody_sends(const JobGraph& graph, const Collective& collective) {
  const std::vector<int> inside = ranks_in(graph, collective.inside);
  const auto waits_within = [&](WaitGraph::Node each) {
    const Operation& call = *graph.node(each).operation;
    const Snapshot& process = graph.process_of(each);
    const auto is_inside = [&](int rank) {
      return std::binary_search(inside.begin(), inside.end(), rank);
    };
    return call.only_receives && process.samples > 1 && process.run_state == RunState::kFree &&
           call.count.value_or(0) <= kLargestQuickCount && all_of(call.internal_peers, is_inside);
  };
  if (inside.size() < 2 || !all_of(collective.inside, waits_within)) return std::nullopt;
  const std::string& name = collective.call->name;
  Finding finding{
      Certainty::kLikely, Severity::kCause,
      fmt::format(
          "the arguments of {} do not agree among {{}}: each waits for data, and none sends",
          name)};
  blame(graph, collective.inside, finding);
  for (const WaitGraph::Node each : collective.inside) {
    if (finding.evidence.size() == kMaxLines) break;
    finding.evidence.push_back(
        fmt::format("rank {} {}; the library receives from {} there", *graph.node(each).rank,
                    activity(graph.process_of(each), *graph.node(each).thread),
                    ranks_in_words(graph.node(each).operation->internal_peers)));
  }
  limit_to(stillness_of(graph, collective.inside), finding);
  finding.fix = {fmt::format("Give every member the same {}count and datatype in this {}.",
                             collective.call->has_root ? "root, " : "", name)};
  return finding;
}

}  // namespace mpiwhy
