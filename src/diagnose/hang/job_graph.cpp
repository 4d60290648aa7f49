#include "diagnose/hang/job_graph.h"

#include <algorithm>
#include <numeric>

#include "base/containers.h"
#include "base/rank_set.h"

namespace mpiwhy {
namespace {

// It is still inside a call, but will never return from it.
bool has_broken_off(const Snapshot& process) {
  return process.crash || (process.mpi_error && process.has_died());
}

using Edge = GraphNode::Edge;
using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;

// If each rank is in a different collective, as when each names itself as root, listing whom each
// waits for takes quadratic memory. So the total of listed members has a bound.
constexpr std::size_t kMembersListedInAnyJob = 1U << 20U;
constexpr std::size_t kMembersListedPerRank = 8;

void sort_uniquely(std::vector<int>& ranks) {
  if (!std::is_sorted(ranks.begin(), ranks.end())) std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

bool is_among(const std::vector<int>& sorted, int rank) {
  return std::binary_search(sorted.begin(), sorted.end(), rank);
}

// A wait with a timeout ends by itself, and so may a GPU's work.
const Wait* endless_wait(const Thread& thread) {
  const auto& wait = thread.wait;
  const bool is_on_threads = wait && wait->kind != Wait::Kind::kSystemCall && !wait->is_for_gpu();
  return is_on_threads && !thread.moved && !wait->timed ? &*wait : nullptr;
}

bool may_wait_for_helper(const Thread& thread) {
  return thread.wait &&
         (thread.role == Thread::Role::kProgram || thread.wait->owner || thread.wait->is_for_gpu());
}

bool is_moving(const Thread& thread) {
  return thread.moved && thread.role == Thread::Role::kProgram;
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

JobGraph::JobGraph(const Job& job, const std::vector<std::size_t>& members, Sleepers sleepers)
    : job_(job), sleepers_(sleepers) {
  std::vector<ProcessNodes> processes;
  processes.reserve(members.size());
  ranks_.reserve(members.size());
  nodes_.reserve(2 * members.size());
  for (const std::size_t index : members) {
    const Snapshot& process = job.processes[index];
    all_stopped_ = all_stopped_ && process.run_state == RunState::kStopped;
    any_moved_ = any_moved_ || any_of(process.threads, is_moving);
    auto& [rank, threads] = processes.emplace_back();
    // Of several cores of one rank, the first stands for it.
    if (process.rank && ranks_.contains(*process.rank)) continue;
    if (process.rank) {
      rank = ranks_[*process.rank] = add_node({nullptr, index, process.rank});
      size_ = std::clamp(process.size.value_or(0), size_, kLargestJob);
      messages_.add(process);
    }
    // Most threads of a large job are idle helpers, which matter only to a thread that waits for
    // one.
    const bool needs_helpers = any_of(process.threads, may_wait_for_helper);
    for (const Thread& thread : process.threads) {
      if (needs_helpers || thread.role == Thread::Role::kProgram || thread.mpi)
        threads.push_back(
            add_node({&thread, index, process.rank, process.awaited_operation(thread)}));
    }
  }
  for (const AbsentRank& each : job.absent) {
    if (!ranks_.empty() && each.fate == AbsentRank::Fate::kGone)
      graph_.add_wait(rank_node(each.rank), {});
  }
  add_owner_waits();
  add_holder_waits(processes);
  for (const ProcessNodes& each : processes) add_child_waits(each);
  for (const auto& [rank, threads] : processes) {
    for (const Node index : threads) {
      if (!graph_.is_free(index) || has_broken_off(process_of(index))) continue;
      if (node(index).operation == nullptr) {
        add_ownerless_wait(index, threads);
      } else if (rank && is_blocked_in_operation(index)) {
        node(index).operation->is_collective() ? join_collective(index) : add_transfer_waits(index);
      }
    }
    if (rank) add_rank_wait(*rank, threads);
  }
  // The largest come first, so that only small ones lose detail if the bound is reached.
  std::vector<Collective*> by_size;
  by_size.reserve(collectives_.size());
  for (Collective& collective : collectives_) by_size.push_back(&collective);
  const auto size_of = [](const Collective* each) { return each->inside.size(); };
  sort_by(by_size, size_of, std::greater());
  for (Collective* collective : by_size) add_collective_wait(*collective);
  for (Node index = 0; index < nodes_.size(); ++index) {
    if (node(index).thread == nullptr && node(index).rank)
      ranks_in_order_.emplace_back(*node(index).rank, index);
  }
  if (!std::is_sorted(ranks_in_order_.begin(), ranks_in_order_.end()))
    std::sort(ranks_in_order_.begin(), ranks_in_order_.end());
  add_nccl_waits();
}

Node JobGraph::add_node(GraphNode node) {
  nodes_.push_back(std::move(node));
  return graph_.add_node();
}

Node JobGraph::rank_node(int rank) {
  const auto [known, is_new] = ranks_.try_emplace(rank, nodes_.size());
  if (is_new) add_node({nullptr, std::nullopt, rank});
  return known->second;
}

Nodes JobGraph::rank_nodes(const std::vector<int>& ranks) {
  Nodes nodes;
  for (const int rank : ranks) nodes.push_back(rank_node(rank));
  return nodes;
}

const Snapshot* JobGraph::process_of_rank(int rank) const {
  const auto found = ranks_.find(rank);
  if (found == ranks_.end() || !node(found->second).process) return nullptr;
  return &process_of(found->second);
}

const AbsentRank* JobGraph::absent(int rank) const {
  const auto found = std::partition_point(job_.absent.begin(), job_.absent.end(),
                                          [&](const AbsentRank& each) { return each.rank < rank; });
  return found != job_.absent.end() && found->rank == rank ? &*found : nullptr;
}

RunState JobGraph::run_state(const Snapshot& process) const {
  return all_stopped_ ? RunState::kFree : process.run_state;
}

std::vector<int> JobGraph::members_of(const CommunicatorPointer& communicator) const {
  std::vector<int> members;
  if (communicator && !communicator->members.empty()) {
    members = communicator->members;
    members.insert(members.end(), communicator->remote.begin(), communicator->remote.end());
  } else {
    members.resize(size_);
    std::iota(members.begin(), members.end(), 0);
  }
  return members;
}

bool JobGraph::is_blocked_in_operation(Node index) const {
  const Thread& thread = *node(index).thread;
  const Operation& call = *node(index).operation;
  const RunState state = run_state(process_of(index));
  if (thread.moved || call.can_advance || call.is_in_callback ||
      (call.kind == CallKind::kOther && !call.waits_for_window_lock()))
    return false;
  if (process_of(index).was_lost() || thread.waits_for_file()) return false;
  // If data moved and no rank was seen to run, the threads that seem to wait must have moved it.
  const auto& observation = process_of(index).observation;
  if (thread.progress.may_have_moved && observation && observation->has_traffic() && !any_moved_)
    return false;
  // One sample in a call such as MPI_Test shows nothing: it returns at once.
  if (call.polls && process_of(index).samples == 1) return false;
  // A debugger may have stopped it on its way into the call, or out of it.
  return state == RunState::kFree || (is_under_debugger(state) && !call.shows_no_request);
}

void JobGraph::add_owner_waits() {
  Nodes waiters;
  for (Node index = 0; index < nodes_.size(); ++index) {
    const Wait* wait = node(index).thread != nullptr ? endless_wait(*node(index).thread) : nullptr;
    if (wait != nullptr && wait->owner) waiters.push_back(index);
  }
  if (waiters.empty()) return;
  std::map<std::pair<std::size_t, int>, Node> in_process;
  // A tid names a thread only on its own host.
  std::map<std::pair<std::string_view, int>, Node> on_host;
  const auto host_of = [&](Node index) {
    const std::optional<std::string>& host = process_of(index).host;
    return host ? std::string_view(*host) : std::string_view();
  };
  const bool any_is_shared =
      any_of(waiters, [&](Node each) { return node(each).thread->wait->shared; });
  for (Node index = 0; index < nodes_.size(); ++index) {
    const Thread* thread = node(index).thread;
    if (thread == nullptr) continue;
    in_process.insert_or_assign(in_process.end(), {*node(index).process, thread->tid}, index);
    if (any_is_shared) on_host[{host_of(index), thread->tid}] = index;
  }
  for (const Node index : waiters) {
    const Wait& wait = *node(index).thread->wait;
    if (const auto owner = in_process.find({*node(index).process, *wait.owner});
        owner != in_process.end()) {
      graph_.add_wait(index, {owner->second});
    } else if (wait.shared && on_host.contains({host_of(index), *wait.owner})) {
      graph_.add_wait(index, {on_host[{host_of(index), *wait.owner}]});
    } else if (wait.owner_exited) {
      graph_.add_wait(index, {});
    }
    if (!graph_.is_free(index)) nodes_[index].edge = Edge::kOwner;
  }
  // Inside MPI, polling threads take turns with the library's locks. Such a wait matters only if
  // the owner is stuck.
  const std::vector<bool> stuck = graph_.stuck();
  for (const Node index : waiters) {
    if (node(index).operation == nullptr || stuck[index]) continue;
    graph_.set_free(index);
    nodes_[index].edge = Edge::kNone;
  }
}

// Whichever thread took a file's lock or opened a pipe, any thread of its process may act on it.
Node JobGraph::any_program_thread(const ProcessNodes& process) {
  Nodes actors = process.threads;
  std::erase_if(actors, [&](Node each) {
    const Thread& thread = *node(each).thread;
    const bool is_left_out =
        sleepers_ == Sleepers::kNeverSend && thread.wait && thread.tid != process_of(each).pid;
    return !thread.mpi && (is_left_out || thread.role != Thread::Role::kProgram);
  });
  if (process.rank) actors.push_back(*process.rank);
  const Node any = add_node({});
  graph_.add_wait(any, std::move(actors));
  return any;
}

void JobGraph::add_holder_waits(const std::vector<ProcessNodes>& processes) {
  Nodes waiters;
  for (Node index = 0; index < nodes_.size(); ++index) {
    const Thread* thread = node(index).thread;
    const FileWait* wait = thread != nullptr && !thread->moved ? thread->file_wait() : nullptr;
    // A signal handler may write to a process's own pipe.
    if (wait != nullptr && !wait->holders.empty() && !has_broken_off(process_of(index)) &&
        (!wait->is_own || wait->kind == FileWait::Kind::kLock))
      waiters.push_back(index);
  }
  if (waiters.empty()) return;
  std::map<int, const ProcessNodes*> by_rank;
  std::map<std::pair<std::optional<std::string>, int>, const ProcessNodes*> by_pid;
  for (const ProcessNodes& each : processes) {
    if (each.threads.empty()) continue;
    const Snapshot& process = process_of(each.threads.front());
    by_pid[{process.host, process.pid}] = &each;
    if (process.rank) by_rank[*process.rank] = &each;
  }
  std::map<const ProcessNodes*, Node> actors_of;
  for (const Node index : waiters) {
    const FileWait& wait = *node(index).thread->file_wait();
    Nodes targets;
    std::vector<int> awaited;
    for (const Holder& each : wait.holders) {
      const ProcessNodes* holder =
          each.rank ? by_rank[*each.rank] : by_pid[{process_of(index).host, each.pid}];
      if (holder == nullptr) continue;
      if (!actors_of.contains(holder)) actors_of[holder] = any_program_thread(*holder);
      targets.push_back(actors_of[holder]);
      if (holder->rank && node(*holder->rank).rank != node(index).rank)
        awaited.push_back(*node(*holder->rank).rank);
    }
    // Nothing shows that a process outside the job is stuck.
    if (targets.empty() || (!wait.needs_all && targets.size() != wait.holders.size())) continue;
    if (!wait.needs_all) graph_.add_wait(index, targets);
    for (const Node target : wait.needs_all ? targets : Nodes()) graph_.add_wait(index, {target});
    sort_uniquely(awaited);
    nodes_[index].edge = Edge::kHolder;
    nodes_[index].awaited = std::move(awaited);
  }
}

// Any thread of this process may serve the pipes of its children. None can wake a fork's thread.
void JobGraph::add_child_waits(const ProcessNodes& process) {
  for (const Node index : process.threads) {
    const Thread& thread = *node(index).thread;
    if (thread.moved || !thread.wait || !thread.wait->has_stuck_children() ||
        has_broken_off(process_of(index)) || !graph_.is_free(index))
      continue;
    const bool are_lost = all_of(
        thread.wait->children, [](const ChildProcess& each) { return each.waits_for_lost_thread; });
    const Node awaited = are_lost ? index : any_program_thread(process);
    graph_.add_wait(index, {awaited});
    nodes_[index].edge = Edge::kHolder;
  }
}

// For a wait that names no owner. Any other thread of the process may end it.
void JobGraph::add_ownerless_wait(Node index, const Nodes& threads) {
  const Thread& thread = *node(index).thread;
  const Wait* wait = endless_wait(thread);
  if (wait == nullptr || wait->owner || wait->shared || wait->kind == Wait::Kind::kGil ||
      thread.role != Thread::Role::kProgram)
    return;
  // One node stands for all the threads, so that a large pool does not make a dense graph.
  if (!any_thread_.contains(*node(index).process)) {
    Nodes wakers = threads;
    std::erase_if(wakers,
                  [&](Node each) { return node(each).thread->role == Thread::Role::kMpiHelper; });
    const Node any = any_thread_[*node(index).process] = add_node({});
    graph_.add_wait(any, std::move(wakers));
  }
  graph_.add_wait(index, {any_thread_[*node(index).process]});
  nodes_[index].edge = Edge::kOwnerless;
}

// A rank can go on once any of its threads that may call MPI can.
void JobGraph::add_rank_wait(Node rank, const Nodes& threads) {
  const Snapshot& process = process_of(rank);
  if (has_broken_off(process)) return graph_.add_wait(rank, {});
  const RunState state = run_state(process);
  if (state == RunState::kStopped || state == RunState::kUninterruptible) return;
  const auto is_in_mpi = [&](Node each) { return node(each).operation != nullptr; };
  const bool one_at_a_time =
      process.mpi && process.mpi->thread_multiple == false && any_of(threads, is_in_mpi);
  Nodes actors = threads;
  std::erase_if(actors, [&](Node each) {
    const Thread& thread = *node(each).thread;
    const bool is_left_out =
        sleepers_ == Sleepers::kNeverSend && thread.wait && thread.tid != process.pid;
    return !is_in_mpi(each) &&
           (one_at_a_time || is_left_out || thread.role != Thread::Role::kProgram);
  });
  if (!actors.empty()) graph_.add_wait(rank, std::move(actors));
}

// The matching send or receive exists, so the transfer needs only the peer's MPI library to run.
bool JobGraph::is_about_to_complete(const Snapshot& process, const Transfer& transfer) const {
  const auto will_do = [&](const Messages::Other& other) {
    if (other.transfer->kind == Transfer::Kind::kUnexpected ||
        is_under_debugger(run_state(process)))
      return true;
    const Snapshot* peer = process_of_rank(other.rank);
    const auto is_in_mpi = [](const Thread& each) {
      return each.mpi && !(each.wait && each.wait->owner);
    };
    return peer != nullptr && !peer->crash && run_state(*peer) == RunState::kFree &&
           any_of(peer->threads, is_in_mpi);
  };
  return messages_.has_match(*process.rank, transfer, will_do);
}

Node JobGraph::any_member(const CommunicatorPointer& communicator) {
  const auto [known, is_new] = any_of_communicator_.try_emplace(communicator.get());
  if (!is_new) return known->second;
  const std::vector<int> peers = communicator ? communicator->peers() : std::vector<int>();
  if (!any_of_.contains(peers)) {
    Nodes members = rank_nodes(peers.empty() ? members_of(nullptr) : peers);
    const Node any = any_of_[peers] = add_node({});
    graph_.add_wait(any, std::move(members));
  }
  return known->second = any_of_[peers];
}

void JobGraph::add_transfer_waits(Node index) {
  const Operation& call = *node(index).operation;
  // The holder is not read from the library, and the target may have to answer too.
  if (call.waits_for_window_lock()) {
    const Node any = any_member(nullptr);
    nodes_[index].edge = Edge::kOperation;
    return graph_.add_wait(index, {any});
  }
  const bool any_will_do = call.kind == CallKind::kWaitAny || call.needs_only_some;
  Nodes targets;
  std::vector<int> awaited;
  bool is_guessed = call.shows_no_request || call.polls;  // A polling loop may have another exit.
  bool names_all = true;
  for (const Transfer& transfer : call.outstanding) {
    if (is_about_to_complete(process_of(index), transfer)) {
      if (any_will_do) return;
      continue;
    }
    const bool is_named = transfer.peer && *transfer.peer >= 0;
    targets.push_back(is_named ? rank_node(*transfer.peer) : any_member(transfer.communicator));
    if (is_named) awaited.push_back(*transfer.peer);
    names_all = names_all && is_named;
    is_guessed = is_guessed || !transfer.peer;
  }
  if (call.waits_for_more && (any_will_do || targets.empty())) {
    targets.push_back(any_member(nullptr));
    names_all = false;
    is_guessed = true;
  }
  if (targets.empty()) return;
  if (any_will_do) graph_.add_wait(index, targets);
  for (const Node target : any_will_do ? Nodes() : targets) graph_.add_wait(index, {target});
  if (any_will_do && !names_all) awaited.clear();
  sort_uniquely(awaited);
  nodes_[index].edge = Edge::kOperation;
  nodes_[index].is_guessed = is_guessed;
  nodes_[index].awaited = std::move(awaited);
}

void JobGraph::add_nccl_waits() {
  Nodes inside;
  for (Node index = 0; index < nodes_.size(); ++index) {
    const Thread* thread = node(index).thread;
    if (thread != nullptr && node(index).rank && node(index).operation == nullptr &&
        !thread->moved && thread->wait && thread->wait->kind == Wait::Kind::kNccl &&
        !process_of(index).crash && run_state(process_of(index)) != RunState::kStopped)
      inside.push_back(index);
  }
  if (inside.empty()) return;
  const auto is_in_call = [](const Thread& each) { return each.mpi || each.gpu_wait() != nullptr; };
  for (const auto& [rank, index] : ranks_in_order_) {
    const Snapshot* process = process_of_rank(rank);
    const bool is_outside = process == nullptr
                                ? !graph_.is_free(index)
                                : process->crash || run_state(*process) == RunState::kStopped ||
                                      !any_of(process->threads, is_in_call);
    if (is_outside) outside_nccl_.push_back(rank);
  }
  if (outside_nccl_.empty()) return;
  const Node any = add_node({});
  graph_.add_wait(any, rank_nodes(outside_nccl_));
  for (const Node index : inside) {
    graph_.add_wait(index, {any});
    nodes_[index].edge = Edge::kNccl;
    nodes_[index].is_guessed = true;
  }
}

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
