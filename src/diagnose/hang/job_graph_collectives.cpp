// JobGraph's edges for collectives: which calls belong together, and whom they wait for.
#include <algorithm>

#include "base/containers.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {
namespace {

using Edge = GraphNode::Edge;
using Nodes = WaitGraph::Nodes;

// If each rank is in a different collective, as when each names itself as root, listing whom each
// waits for takes quadratic memory. So the total of listed members has a bound.
constexpr std::size_t kMembersListedInAnyJob = 1U << 20U;
constexpr std::size_t kMembersListedPerRank = 8;

bool is_among(const std::vector<int>& sorted, int rank) {
  return std::binary_search(sorted.begin(), sorted.end(), rank);
}

std::string_view plain_name(const Operation& call) {
  std::string_view name = call.awaited_collective ? *call.awaited_collective : call.name;
  if (name.ends_with("_c")) name.remove_suffix(2);
  return call.kind == CallKind::kInit ? "MPI_Init" : name;
}

bool is_same_collective(const Operation& a, const Operation& b) {
  return a.runtime == b.runtime && plain_name(a) == plain_name(b) &&
         may_be_same(a.communicator, b.communicator) && (!a.root || !b.root || a.root == b.root) &&
         (!a.string_tag || !b.string_tag || a.string_tag == b.string_tag);
}

// How many of the call's arguments are known; the communicator counts most.
int detail_of(const Operation& call) { return (call.communicator ? 2 : 0) + (call.root ? 1 : 0); }

// Calls of one collective have the same key, if they have one.
std::optional<std::pair<int, int>> collective_key(const Operation& call) {
  const Communicator* known = call.communicator.get();
  if (known == nullptr || (!known->is_world && known->members.empty()) ||
      (call.has_root && !call.root))
    return std::nullopt;
  const int first =
      known->is_world ? kAny : std::min(known->members.front(), known->peers().front());
  return std::pair(first, call.root.value_or(kAny));
}

}  // namespace

// The index of the first collective that the call may belong to, or else of a new one.
std::size_t JobGraph::collective_of(const Operation& call) {
  const auto is_same = [&](const Collective& each) { return is_same_collective(*each.call, call); };
  const auto first_of = [&](const std::vector<std::size_t>& indexes) {
    const std::size_t* found =
        find_first(indexes, [&](std::size_t each) { return is_same(collectives_[each]); });
    return found != nullptr ? *found : collectives_.size();
  };
  const auto key = collective_key(call);
  std::vector<std::size_t>& alike = key ? known_collectives_[*key] : vague_collectives_;
  const std::size_t index =
      key ? std::min(first_of(alike), first_of(vague_collectives_))
          : std::find_if(collectives_.begin(), collectives_.end(), is_same) - collectives_.begin();
  if (index == collectives_.size()) {
    alike.push_back(index);
    collectives_.push_back({&call});
  }
  return index;
}

void JobGraph::join_collective(Node index) {
  const Operation& call = *node(index).operation;
  nodes_[index].collective = collective_of(call);
  Collective& collective = collectives_[*node(index).collective];
  if (detail_of(call) > detail_of(*collective.call)) collective.call = &call;
  collective.inside.push_back(index);
}

void JobGraph::add_vague_collective_wait(Collective& collective) {
  const Node any = any_member(collective.call->communicator);
  collective.needs_all = false;
  for (const Node index : collective.inside) {
    graph_.add_wait(index, {any});
    nodes_[index].edge = Edge::kOperation;
    nodes_[index].is_guessed = true;
  }
}

void JobGraph::add_collective_wait(Collective& collective) {
  if (members_listed_ > kMembersListedInAnyJob + kMembersListedPerRank * size_)
    return add_vague_collective_wait(collective);
  const Operation& call = *collective.call;
  std::vector<int> inside;
  std::vector<int> internal_peers;
  std::vector<int> held;
  bool peers_are_known = true;
  for (const Node index : collective.inside) {
    inside.push_back(*node(index).rank);
    const std::vector<int>& peers = node(index).operation->internal_peers;
    internal_peers.insert(internal_peers.end(), peers.begin(), peers.end());
    peers_are_known =
        peers_are_known && (!peers.empty() || node(index).operation->shows_no_request);
    if (is_under_debugger(run_state(process_of(index)))) held.push_back(*node(index).rank);
  }
  sort_uniquely(inside);
  sort_uniquely(internal_peers);
  sort_uniquely(held);
  std::vector<int>& absent = collective.absent = members_of(call.communicator);
  members_listed_ += absent.size();
  // A rank that was still on its way at the first sample may be inside by the last.
  const auto has_come = [&](const Thread& each) {
    return each.progress.last_call == call.name && !each.progress.works_in_call &&
           (!each.mpi || each.mpi->name != call.name || is_same_collective(*each.mpi, call));
  };
  std::erase_if(absent, [&](int rank) {
    if (is_among(inside, rank)) return true;
    const Snapshot* process = any_moved_ ? process_of_rank(rank) : nullptr;
    return process != nullptr && any_of(process->threads, has_come);
  });
  // If they wait only for each other, they are moving data, and the absent ones may have left.
  if (peers_are_known && !internal_peers.empty() &&
      std::includes(inside.begin(), inside.end(), internal_peers.begin(), internal_peers.end())) {
    absent.clear();
  }
  const bool only_held = absent.empty();
  if (only_held) absent = held;
  if (absent.empty()) return;

  // If an absent rank may be inside after all, every rank may have entered, and the rest have left.
  const auto may_be_inside = [&](int rank) {
    const Snapshot* process = process_of_rank(rank);
    const auto is_inside = [&](const Thread& each) {
      const Operation* its = process->awaited_operation(each);
      return its != nullptr ? is_same_collective(*its, call) : each.frames.empty();
    };
    // It may have begun a non-blocking one, and gone on to other calls.
    return call.awaited_collective || (process != nullptr && any_of(process->threads, is_inside));
  };
  const bool is_known =
      call.communicator && (call.communicator->is_world || !call.communicator->members.empty());
  collective.needs_all = is_known && call.kind != CallKind::kCollective &&
                         call.communicator->remote.empty() && !any_of(absent, may_be_inside);
  const auto is_peer = [&](int rank) { return is_among(internal_peers, rank); };
  if (!collective.needs_all && any_of(absent, is_peer)) {
    std::erase_if(absent, [&](int rank) { return !is_peer(rank) && !may_be_inside(rank); });
  }

  const Nodes targets = rank_nodes(absent);
  const Node group = add_node({});
  if (!collective.needs_all) graph_.add_wait(group, targets);
  for (const Node target : collective.needs_all ? targets : Nodes())
    graph_.add_wait(group, {target});
  for (const Node index : collective.inside) {
    if (only_held && is_among(held, *node(index).rank)) continue;
    graph_.add_wait(index, {group});
    nodes_[index].edge = Edge::kOperation;
    nodes_[index].is_guessed = (!is_known && !call.frees_its_group()) ||
                               node(index).operation->shows_no_request || call.awaited_collective;
  }
}

}  // namespace mpiwhy
