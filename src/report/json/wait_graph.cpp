// The `wait_graph` key of the JSON report.
#include "report/json/parts.h"

namespace mpiwhy {
namespace {

Json thread_json(const Snapshot& process, int tid) {
  return {{"rank", maybe(process.rank)}, {"pid", process.pid}, {"tid", tid}};
}

}  // namespace

Json wait_graph_json(const Diagnosis& job) {
  const auto rank_wait = [&](const RankWait& wait) {
    return Json{{"ranks", job.ranks_of(wait.processes)},
                {"call", wait.call},
                {"awaited", wait.awaited},
                {"needs_all", wait.needs_all},
                {"guessed", wait.is_guessed}};
  };
  const auto thread_wait = [&](const ThreadWait& wait) {
    const Snapshot& process = job.processes[wait.process];
    const Thread& thread = process.threads[wait.thread];
    return Json{{"waiter", thread_json(process, thread.tid)},
                {"owner", thread_json(job.processes[wait.owner_process.value_or(wait.process)],
                                      *thread.wait->owner)},
                {"kind", name_of(thread.wait->kind)},
                {"owner_exited", !wait.owner_process}};
  };
  const auto deadlock = [&](const std::vector<std::size_t>& processes) {
    return Json{
        {"ranks", job.ranks_of(processes)},
        {"pids", array_of(processes, [&](std::size_t each) { return job.processes[each].pid; })}};
  };
  return {{"ranks", array_of(job.waits.ranks, rank_wait)},
          {"threads", array_of(job.waits.threads, thread_wait)},
          {"deadlocks", array_of(job.waits.deadlocks, deadlock)}};
}

}  // namespace mpiwhy
