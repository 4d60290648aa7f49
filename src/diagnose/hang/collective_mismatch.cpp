#include "diagnose/hang/collective_mismatch.h"

#include <set>
#include <tuple>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;
using Weight = std::tuple<std::size_t, std::size_t, bool>;

constexpr std::size_t kMaxLinesOfACollective = 3;

std::vector<int> ranks_of(const JobGraph& graph, const Nodes& threads) {
  std::set<int> ranks;
  for (const Node index : threads) ranks.insert(*graph.node(index).rank);
  return {ranks.begin(), ranks.end()};
}

// Orders the collectives, to find the majority's. If all are on one communicator, every thread
// inside counts. Otherwise those in the knot count, and the rest break a tie. On a full tie,
// MPI_Finalize loses.
Weight weight(const Collective& collective, std::size_t in_knot,
              const std::vector<CommunicatorPointer>& communicators) {
  const bool is_same_communicator = all_of(communicators, [&](const auto& each) {
    return may_be_same(each, collective.call->communicator);
  });
  return {is_same_communicator ? collective.inside.size() : in_knot, collective.inside.size(),
          collective.call->kind != CallKind::kFinalize};
}

class Mismatch {
 public:
  Mismatch(const JobGraph& graph, const Nodes& threads) : graph_(graph) {
    std::map<std::size_t, Nodes> by_collective;
    for (const Node index : threads) by_collective[*graph.node(index).collective].push_back(index);
    std::vector<CommunicatorPointer> communicators;
    for (const auto& [collective, members] : by_collective) {
      const CommunicatorPointer& each = graph.collectives()[collective].call->communicator;
      if (each && (communicators.empty() || !may_be_same(each, communicators.back())))
        communicators.push_back(each);
    }
    std::vector<std::pair<Weight, Nodes>> weighed;
    weighed.reserve(by_collective.size());
    for (auto& [collective, members] : by_collective) {
      const Weight of_it = weight(graph.collectives()[collective], members.size(), communicators);
      weighed.emplace_back(of_it, std::move(members));
    }
    sort_by(weighed, &std::pair<Weight, Nodes>::first, std::greater());
    has_majority_ = weighed[0].first != weighed[1].first;
    for (auto& each : weighed) groups_.push_back(std::move(each.second));
  }

  Finding explain() {
    const auto are_same_call = [&](std::span<const Nodes> groups) {
      return all_of(groups, [&](const Nodes& each) { return name(each) == name(groups.front()); });
    };
    // If the minorities differ only in an argument, the majority has already passed that call.
    if (groups_.size() > 2 && are_same_call(std::span(groups_).subspan(1)))
      return different_arguments(1);
    if (are_same_call(groups_)) return different_arguments(0);
    const std::optional<Finding> roots = different_roots();
    return roots ? *roots : different_calls();
  }

 private:
  const Operation& call(const Nodes& group) const { return *graph_.node(group.front()).operation; }
  const std::string& name(const Nodes& group) const { return call(group).name; }
  const Collective& collective(const Nodes& group) const {
    return graph_.collectives()[*graph_.node(group.front()).collective];
  }
  std::span<const Nodes> odd_groups() const {
    return std::span(groups_).subspan(has_majority_ ? 1 : 0);
  }

  Finding different_arguments(std::size_t first) const {
    Finding finding{Certainty::kProved};
    for (const Nodes& group : odd_groups()) blame(graph_, group, finding);
    const Operation& odd = call(groups_[first + 1]);
    const std::string_view what = !may_be_same(call(groups_[first]).communicator, odd.communicator)
                                      ? "communicator"
                                  : odd.string_tag ? "string tag"
                                                   : "root";
    tell_difference(what, odd.name, has_majority_ && first == 0, finding);
    return finding;
  }

  static void tell_difference(std::string_view argument, const std::string& call,
                              bool are_only_odd_blamed, Finding& finding) {
    finding.summary = are_only_odd_blamed
                          ? fmt::format("another {} was given to {} by {{}}", argument, call)
                          : fmt::format("the {} of {} differs among {{}}", argument, call);
    finding.fix = {fmt::format("Give every member the same {} in this call.", argument)};
  }

  // Some disagree on the root of one call, and the rest have got through it.
  std::optional<Finding> different_roots() const {
    const auto has_root = [&](const Nodes& each) { return call(each).root.has_value(); };
    std::vector<Nodes> rooted;
    std::copy_if(groups_.begin(), groups_.end(), std::back_inserter(rooted), has_root);
    const auto is_same_call = [&](const Nodes& each) {
      return name(each) == name(rooted[0]) &&
             may_be_same(call(each).communicator, call(rooted[0]).communicator);
    };
    if (rooted.size() < 2 || !all_of(rooted, is_same_call)) return std::nullopt;
    // A rank is not to blame for naming a root that is in this call as the root. But one that
    // alone names itself may be the odd one, unless the root that the rest name has shown that it
    // is none, by leaving them without their data.
    const auto has_its_root = [&](const Nodes& each) {
      const std::vector<int> inside = ranks_of(graph_, collective(each).inside);
      const auto has_no_root = [&](const Nodes& other) {
        return &other == &each || !others_may_have_passed(other);
      };
      return contains(inside, *call(each).root) &&
             (inside.size() > 1 || all_of(rooted, has_no_root));
    };
    const bool is_decided = std::count_if(rooted.begin(), rooted.end(), has_its_root) == 1;
    Finding finding{Certainty::kLikely};
    for (const Nodes& group : rooted) {
      if (!is_decided || !has_its_root(group)) blame(graph_, group, finding);
    }
    tell_difference("root", name(rooted[0]), is_decided, finding);
    finding.evidence = {
        "the others have got through that call, which need not wait for every rank"};
    return finding;
  }

  // Nobody has been through MPI_File_close who still uses the file.
  bool closes_what_others_use(const Nodes& group) const {
    const std::string& its = name(group);
    return has_majority_ && call(group).frees_its_group() &&
           name(groups_[0]).starts_with(its.substr(0, its.rfind('_') + 1));
  }

  // A rank can be through a call such as MPI_Reduce while others are still in it. But nobody gets
  // through a broadcast before its root has made it.
  bool others_may_have_passed(const Nodes& group) const {
    const Operation& its = call(group);
    const bool comes_from_root =
        its.name.starts_with("MPI_Bcast") || its.name.starts_with("MPI_Scatter");
    const auto needs_only_root = [&](Node each) {
      const std::vector<int>& peers = graph_.node(each).operation->internal_peers;
      return its.root && peers == std::vector{*its.root};
    };
    return its.kind == CallKind::kCollective && !closes_what_others_use(group) &&
           !(comes_from_root && any_of(group, needs_only_root));
  }

  // Whether the group is only a victim: the majority may have passed its call, and it waits only
  // for ranks of another minority.
  bool is_held_up_by_odd_ranks(const Nodes& group) const {
    std::set<int> odd;
    for (const Nodes& other : odd_groups()) {
      for (const Node index : others_may_have_passed(other) ? Nodes() : other)
        odd.insert(*graph_.node(index).rank);
    }
    const std::vector<int>& awaited = collective(group).absent;
    return has_majority_ && others_may_have_passed(group) && !awaited.empty() &&
           all_of(awaited, [&](int each) { return odd.contains(each); });
  }

  Finding different_calls() const {
    constexpr std::size_t kMaxGroupsCompared = 16;
    Finding finding{Certainty::kProved};
    std::vector<const Nodes*> blamed;
    std::vector<std::string> names;
    for (const Nodes& group : odd_groups()) {
      if (groups_.size() <= kMaxGroupsCompared && is_held_up_by_odd_ranks(group)) continue;
      blamed.push_back(&group);
      blame(graph_, group, finding);
      add_once(names, name(group));
    }
    const auto finalizes = [&](const Nodes* each) {
      return call(*each).kind == CallKind::kFinalize;
    };
    finding.fix = {any_of(blamed, finalizes)
                       ? "See why that rank left early: an error path or an exception that skips "
                         "the collective. On an error, call MPI_Abort."
                       : "Make every member call the same collectives in the same order: look "
                         "for a branch, a loop count or an error path that differs by rank."};
    if (blamed.size() == 1 && closes_what_others_use(*blamed.front())) {
      finding.fix = {
          fmt::format("Call {} in every member, also in one that has nothing to transfer{}.",
                      name(groups_[0]), call(groups_[0]).count ? ": its count may be 0" : "")};
    }
    if (!has_majority_) {
      finding.summary = fmt::format("{} meets {}, among {{}}", names.front(),
                                    list_in_words({names.begin() + 1, names.end()}));
    } else if (blamed.size() == 1 && others_may_have_passed(*blamed.front())) {
      explain_either_way(*blamed.front(), finding);
    } else {
      finding.summary = fmt::format("{} was called by {{}}, where {} called {}",
                                    join(names, " or "), majority(), name(groups_[0]));
    }
    return finding;
  }

  std::string majority() const {
    return groups_.size() == 2 ? "the others"
                               : ranks_in_words(ranks_of(graph_, collective(groups_[0]).inside));
  }

  // Either these made a call too many, or one that they wait for made a call too few.
  void explain_either_way(const Nodes& group, Finding& finding) const {
    const std::vector<int> stuck = ranks_of(graph_, group);
    const std::vector<int>& awaited = collective(group).absent;
    const bool is_known = !call(group).internal_peers.empty() && !awaited.empty();
    if (is_known && awaited.size() < collective(groups_[0]).inside.size()) {
      for (const int rank : awaited) {
        if (const auto process = graph_.node(graph_.node_of_rank(rank)).process)
          finding.processes.push_back(*process);
      }
    }
    finding.certainty = Certainty::kLikely;
    finding.summary =
        finding.processes.size() > group.size()
            ? fmt::format("{} was called by only some of {{}}, and the others are in {}",
                          name(group), name(groups_[0]))
            : fmt::format("{} still holds {{}}, while the others are in {}", name(group),
                          name(groups_[0]));
    finding.evidence = {fmt::format(
        "a rank can leave {} before all have entered it: so either only {} called it, or {} "
        "skipped it",
        name(group), ranks_in_words(stuck),
        !is_known             ? "another rank"
        : awaited.size() == 1 ? ranks_in_words(awaited)
                              : "some of " + ranks_in_words(awaited))};
  }

  const JobGraph& graph_;
  std::vector<Nodes> groups_;  // the threads of each collective, by falling weight()
  bool has_majority_ = false;
};

}  // namespace

Finding explain_different_collectives(const JobGraph& graph, const Nodes& threads) {
  return Mismatch(graph, threads).explain();
}

void blame(const JobGraph& graph, const Nodes& threads, Finding& finding) {
  if (finding.processes.empty()) finding.shown_thread = graph.node(threads.front()).thread->tid;
  for (const Node index : threads) finding.processes.push_back(*graph.node(index).process);
}

std::vector<std::string> describe_members(const JobGraph& graph, const Nodes& threads) {
  std::vector<std::pair<std::string, Nodes>> groups;
  Nodes rest;
  for (const Node index : threads) {
    const std::string text = activity(graph.process_of(index), *graph.node(index).thread);
    auto* same = find_first(groups, [&](const auto& each) { return each.first == text; });
    if (same == nullptr && groups.size() < kMaxLinesOfACollective)
      same = &groups.emplace_back(text, Nodes());
    (same != nullptr ? same->second : rest).push_back(index);
  }
  if (!rest.empty()) {
    groups.emplace_back("is in that collective too, from another line or with other arguments",
                        rest);
  }
  std::vector<std::string> lines;
  for (const auto& [text, members] : groups) {
    const std::vector<int> ranks = ranks_of(graph, members);
    lines.push_back(
        fmt::format("{}{} {}", ranks.size() > 1 ? "each of " : "", ranks_in_words(ranks), text));
  }
  return lines;
}

}  // namespace mpiwhy
