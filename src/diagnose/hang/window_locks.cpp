#include "diagnose/hang/window_locks.h"

#include "base/containers.h"
#include "diagnose/hang/collective_mismatch.h"
#include "wording/activity.h"

namespace mpiwhy {

std::optional<Finding> explain_window_lock(const JobGraph& graph, const WaitGraph::Nodes& threads) {
  const auto* waiter = find_first(threads, [&](WaitGraph::Node each) {
    return graph.node(each).operation->waits_for_window_lock();
  });
  if (waiter == nullptr) return std::nullopt;
  WaitGraph::Nodes holders = threads;
  std::erase_if(holders, [&](WaitGraph::Node each) {
    const auto& mpi = graph.process_of(each).mpi;
    return !mpi || !mpi->window_locked_at;
  });
  Finding finding{Certainty::kLikely};
  finding.fix = {
      "Call MPI_Win_unlock on every path after MPI_Win_lock, such as an early return, and before "
      "any call that waits for other ranks. Lock several windows in one order everywhere."};
  if (holders.empty()) {
    blame(graph, threads, finding);
    finding.summary = "a lock on a window is never released, among {}";
    finding.evidence = {
        "every rank that could hold it waits too; mpiwhy run would name the holder"};
    return finding;
  }
  blame(graph, holders, finding);
  const Snapshot& holder = graph.process_of(holders.front());
  const Frame& place = *holder.mpi->window_locked_at;
  finding.summary = fmt::format("a lock on a window is not released by {{}}, and {} waits for one",
                                process_name(graph.process_of(*waiter)));
  finding.evidence = {fmt::format("{} has locked windows more often than it has unlocked them{}",
                                  process_name(holder),
                                  place.module ? ", last in " + describe(place) : "")};
  return finding;
}

}  // namespace mpiwhy
