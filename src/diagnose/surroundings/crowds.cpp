#include "diagnose/surroundings/crowds.h"

#include <algorithm>
#include <map>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr int kWholeProcessor = 100;

std::vector<int> without(const std::vector<int>& all, const std::vector<int>& some) {
  std::vector<int> rest;
  std::set_difference(all.begin(), all.end(), some.begin(), some.end(), std::back_inserter(rest));
  return rest;
}

void add_threads(Crowd& crowd, const Crowd& more) {
  append(crowd.processes, more.processes);
  crowd.threads += more.threads;
  crowd.working += more.working;
  crowd.ran += more.ran;
  crowd.queued += more.queued;
}

// One for each binding that a busy thread has.
std::vector<Crowd> threads_by_binding(const Job& job, const std::vector<std::size_t>& processes) {
  std::map<std::string_view, Crowd> by_binding;
  for (const std::size_t index : processes) {
    const Snapshot& process = job.processes[index];
    const bool has_moved = any_of(process.threads, &Thread::moved);
    for (const BusyThread& busy : process.resources->use->busy) {
      const Thread& thread = process.threads[busy.thread];
      const bool is_at_barrier = thread.wait && thread.wait->kind == Wait::Kind::kOpenMp;
      const bool only_waits = !thread.moved && !thread.progress.may_have_moved &&
                              (thread.mpi || (is_at_barrier && !has_moved));
      add_threads(by_binding[busy.binding], {.processes = {index},
                                             .threads = 1,
                                             .working = only_waits ? 0U : 1U,
                                             .ran = busy.ran,
                                             .queued = busy.queued});
    }
  }
  std::vector<Crowd> groups;
  for (auto& [binding, group] : by_binding) {
    group.processors = processors_in(ProcessorList(binding));
    if (!group.processors.empty()) groups.push_back(std::move(group));
  }
  sort_by(groups, [](const Crowd& each) { return each.processors.size(); });
  return groups;
}

// A few ranks on a laptop's two processors are meant to share them. Their thread pools are not,
// though each sizes itself to the whole machine.
bool far_outnumbers(const Crowd& crowd, std::size_t processors, bool is_one_of_several) {
  constexpr std::size_t kManyTimes = 4;
  constexpr std::size_t kManyMore = 8;
  const bool have_pools = is_one_of_several && crowd.threads >= 2 * crowd.processes.size();
  const bool are_many = crowd.working >= kManyTimes * processors ||
                        (have_pools && crowd.threads >= 2 * processors) ||
                        crowd.working >= std::max(2 * processors, processors + kManyMore) ||
                        crowd.threads >= 2 * kManyTimes * processors;
  return are_many && crowd.queued >= crowd.ran / 2;
}

std::optional<Crowd::Kind> judge(const Crowd& crowd, const Resources& first,
                                 std::size_t threads_on_node) {
  if (crowd.working == 0) return std::nullopt;
  const std::size_t size = crowd.processors.size();
  const bool has_company = crowd.processes.size() > 1 || threads_on_node > crowd.threads;
  if (const auto quota = first.use->quota;
      quota &&
      far_outnumbers(crowd, std::max(1, (*quota - 1) / kWholeProcessor + 1), has_company) &&
      *quota < kWholeProcessor * std::ssize(crowd.processors))
    return Crowd::Kind::kOverQuota;
  // On average, half as many again were ready to run as there are processors. Where the rest only
  // spin while they wait for one rank, that rank is a straggler, and its finding tells its share.
  const bool outnumbers =
      crowd.working > size &&
      2 * (crowd.ran + crowd.queued) >= 3 * kWholeProcessor * std::ssize(crowd.processors);
  if (outnumbers && !crowd.idle.empty()) return Crowd::Kind::kBesideIdle;
  if (outnumbers && far_outnumbers(crowd, size, has_company)) return Crowd::Kind::kFarTooMany;
  const std::vector<int> allowed =
      processors_in(first.cpuset.empty() ? first.online : first.cpuset);
  if (outnumbers && without(allowed, crowd.processors).size() > threads_on_node - crowd.threads)
    return Crowd::Kind::kBesideUnused;
  const bool is_held_back = 2 * crowd.queued >= crowd.ran && 3 * crowd.queued >= kWholeProcessor;
  if (is_held_back && !crowd.idle.empty() && !first.use->competitors.empty())
    return Crowd::Kind::kWithOthers;
  return std::nullopt;
}

void add_crowds_of_node(const Job& job, const std::vector<std::size_t>& processes,
                        std::vector<Crowd>& crowds) {
  const std::vector<Crowd> groups = threads_by_binding(job, processes);
  std::size_t threads = 0;
  for (const Crowd& each : groups) threads += each.threads;
  const std::vector<int> idle =
      processors_in(job.processes[processes.front()].resources->use->idle);
  for (const Crowd& group : groups) {
    Crowd crowd{.processors = group.processors, .idle = without(idle, group.processors)};
    for (const Crowd& each : groups) {
      if (std::includes(group.processors.begin(), group.processors.end(), each.processors.begin(),
                        each.processors.end()))
        add_threads(crowd, each);
    }
    sort_uniquely(crowd.processes);
    if (const auto kind =
            judge(crowd, *job.processes[crowd.processes.front()].resources, threads)) {
      crowd.kind = *kind;
      crowds.push_back(std::move(crowd));
    }
  }
}

}  // namespace

std::vector<Crowd> find_crowds(const Job& job, const std::vector<std::size_t>& members) {
  std::map<std::optional<std::string>, std::vector<std::size_t>> by_host;
  for (const std::size_t index : members) {
    const Snapshot& process = job.processes[index];
    if (process.resources && process.resources->use) by_host[process.host].push_back(index);
  }
  std::vector<Crowd> crowds;
  for (const auto& [host, processes] : by_host) {
    const auto was_queued = [&](std::size_t each) {
      const ProcessorUse& use = *job.processes[each].resources->use;
      return 4 * use.queued() > use.ran;
    };
    if (any_of(processes, was_queued)) add_crowds_of_node(job, processes, crowds);
  }
  return crowds;
}

}  // namespace mpiwhy
