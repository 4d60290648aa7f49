// JobGraph's edges for waits outside MPI: on locks, files, pipes and children.
#include <algorithm>

#include "base/containers.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {
namespace {

using Edge = GraphNode::Edge;
using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;

// A wait with a timeout ends by itself, and so may a GPU's work.
const Wait* endless_wait(const Thread& thread) {
  const auto& wait = thread.wait;
  const bool is_on_threads = wait && wait->kind != Wait::Kind::kSystemCall && !wait->is_for_gpu();
  return is_on_threads && !thread.moved && !wait->timed ? &*wait : nullptr;
}

}  // namespace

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

}  // namespace mpiwhy
