#include "job/remote/scheduler.h"

#include <unistd.h>

#include "base/containers.h"
#include "base/text.h"
#include "job/local/process_table.h"
#include "job/remote/rank_selection.h"
#include "job/remote/scheduler_client.h"

namespace mpiwhy {
namespace {

// Flux runs inside the others' jobs. Slurm can imitate the commands and variables of PBS and LSF.
constexpr std::array kSchedulers = {&kFluxScheduler, &kSlurmScheduler, &kPbsScheduler,
                                    &kLsfScheduler, &kGridEngineScheduler};

// The schedulers whose id this can be. Takes a tag off it.
std::vector<const Scheduler*> schedulers_for(std::string_view& id) {
  const std::size_t colon = id.find(':');
  const std::string_view tag = id.substr(0, colon);
  id.remove_prefix(colon + 1);
  std::vector<const Scheduler*> found;
  for (const Scheduler* each : kSchedulers) {
    if ((colon == std::string_view::npos || each->tag == tag) && each->is_id(id))
      found.push_back(each);
  }
  return found;
}

// A client without its cluster may take long to fail, so the likeliest is asked first.
void sort_by_signs(std::vector<const Scheduler*>& schedulers, const Environment& ours) {
  const auto signs = [&](const Scheduler* each) {
    const auto is_set = [&](std::string_view name) { return ours.contains(name); };
    return std::pair(each == scheduler_of(ours), any_word(each->site_variables, is_set));
  };
  std::stable_sort(schedulers.begin(), schedulers.end(),
                   [&](const Scheduler* a, const Scheduler* b) { return signs(a) > signs(b); });
}

// Ours, or else that of our oldest process on this node that passes the test. Empty if none does.
template <typename Test>
Environment find_environment(Test test) {
  if (Environment ours = own_environment(); test(ours)) return ours;
  const ProcessTable table = ProcessTable::read();
  for (const auto& [pid, entry] : table.entries()) {
    if (entry.unread_because) continue;
    Environment theirs = environment_of(pid);
    // The owner is read last, in case the pid has passed to another process meanwhile.
    const auto owner = test(theirs) ? procfs::owner_of(pid) : std::nullopt;
    if (owner && owner->uid == geteuid()) return theirs;
  }
  return {};
}

JobQuery query_for(const Scheduler& scheduler, std::string_view id, std::chrono::seconds limit) {
  JobQuery query{std::string(id), limit};
  Environment ours = own_environment();
  const auto own_job = scheduler.job_in(ours);
  if (own_job && (own_job == id || (!contains(id, '.') && plain_job_id(*own_job) == id)))
    query.environment = std::move(ours);
  return query;
}

}  // namespace

void ScheduledJob::add_node(std::string_view name) {
  if (!is_host_name(name))
    throw JobNotReadable("is on '{}', which is no host's name", shortened(name, 80));
  if (nodes.empty() || nodes.back() != name) add_once(nodes, std::string(name));
}

const Scheduler* scheduler_of(const Environment& environment) {
  const auto* found = find_first(
      kSchedulers, [&](const Scheduler* each) { return each->job_in(environment).has_value(); });
  return found != nullptr ? *found : nullptr;
}

const Scheduler& scheduler_named(std::string_view name) {
  return **find_first(kSchedulers, [&](const Scheduler* each) { return each->name == name; });
}

bool is_job_id(std::string_view id) { return !schedulers_for(id).empty(); }

ScheduledJob find_scheduled_job(const Scheduler& scheduler, const JobQuery& query) {
  // The id may come from a process's environment, and the scheduler would accept a list or a range.
  if (!scheduler.is_id(query.id)) throw Error("has no valid {} job id", scheduler.name);
  ScheduledJob job;
  try {
    job = scheduler.describe(query);
  } catch (const JobNotReadable&) {
    throw;
  } catch (const Error& error) {
    if (scheduler.describe_from_inside != nullptr && !query.environment.empty())
      job = scheduler.describe_from_inside(query);
    if (job.nodes.empty()) throw Error("was not found: {}", error.what());
  }
  if (job.nodes.empty()) throw JobNotReadable("has no nodes yet");
  job.scheduler = &scheduler;
  job.limit = query.limit;
  job.environment = query.environment;
  if (scheduler.describe_from_inside != nullptr && job.environment.empty() &&
      any_of(job.nodes, is_this_host)) {
    job.environment =
        find_environment([&](const Environment& each) { return is_in_job(each, job.selector); });
  }
  return job;
}

ScheduledJob find_scheduled_job(std::string_view id, std::chrono::seconds limit) {
  std::vector<const Scheduler*> schedulers = schedulers_for(id);
  sort_by_signs(schedulers, own_environment());
  Words clients;
  Words refusals;
  std::optional<ScheduledJob> other_users;
  for (const Scheduler* scheduler : schedulers) {
    const JobQuery query = query_for(*scheduler, id, limit);
    add_once(clients, std::string(scheduler->client));
    if (query.environment.empty() && !scheduler->is_installed()) continue;
    try {
      ScheduledJob job = find_scheduled_job(*scheduler, query);
      // Where two schedulers have a job of this number, the user means their own.
      if (geteuid() == 0 || is_ours(job)) return job;
      if (!other_users) other_users = std::move(job);
    } catch (const JobNotReadable&) {
      if (!other_users) throw;
    } catch (const Error& error) {
      const std::string_view text = error.what();
      refusals.emplace_back(refusals.empty() ? text : text.substr(text.find(": ") + 2));
    }
  }
  if (other_users) return std::move(*other_users);
  if (!refusals.empty()) throw Error("{}", join(refusals, "; "));
  throw Error("was not found: {} is not in PATH", join(clients, " or "));
}

std::vector<Way> ways_onto(const ScheduledJob& job) { return job.scheduler->ways(job); }

}  // namespace mpiwhy
