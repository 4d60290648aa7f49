#include "job/remote/reach.h"

#include "base/text.h"
#include "job/remote/fan_out.h"
#include "job/remote/slurm.h"
#include "job/remote/trail.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

// Whether those nodes are all that the job has.
enum class Coverage { kWhole, kUnknown };

NodeRequest request_for(const Collector& collector, JobMarks marks, const ReachOptions& reach) {
  const CollectOptions& options = collector.options();
  const auto& address = options.inspect.address;
  return {random_id(),
          std::move(marks),
          options.samples,
          options.inspect.use_replica,
          options.inspect.system_lines,
          options.ranks ? options.ranks->text() : "",
          RankSet::of(collector.ranks_read()).text(),
          address ? std::optional(address->value()) : std::nullopt,
          reach.timeout};
}

void take_in(Collector& collector, Gathered gathered, Coverage coverage,
             const std::string& source) {
  bool is_whole = coverage == Coverage::kWhole && gathered.failures.empty();
  bool has_any = !collector.ranks_read().empty();
  for (Unread& each : gathered.failures) collector.note_unread(std::move(each));
  for (Job& part : gathered.parts) {
    // A collector may have gone on to further nodes.
    for (const Unread& each : part.unread)
      is_whole = is_whole && each.source.find("node") == std::string::npos;
    has_any = has_any || !part.processes.empty();
    collector.add_read(std::move(part));
  }
  for (Unread& each : gathered.remarks) collector.note_unread(std::move(each));
  collector.account_for_the_rest(is_whole);
  if (!has_any && !gathered.parts.empty()) {
    collector.note_unread({source, fmt::format("has no rank on the {} that answered: they have not "
                                               "started, have ended, or are another user's",
                                               counted(gathered.parts.size(), "node"))});
  }
}

std::vector<Route> routes_of(const std::vector<Words>& launchers, const Words& hosts) {
  std::vector<Route> routes;
  for (const Words& prefix : launchers) {
    if (hosts.empty() && lacks_hosts(prefix))
      throw Error("shows no hosts, and --launcher names none: write it like 'ssh node[01-04]'");
    for (Route& route : routes_through(prefix, hosts)) routes.push_back(std::move(route));
  }
  return routes;
}

Coverage coverage_of(const std::vector<Words>& launchers) {
  return std::all_of(launchers.begin(), launchers.end(), lacks_hosts) ? Coverage::kWhole
                                                                      : Coverage::kUnknown;
}

void reach_slurm_job(Collector& collector, const SlurmJob& job, const ReachOptions& options,
                     const std::string& source) {
  const Progress& progress = collector.options().progress;
  const NodeRequest request = request_for(collector, job.marks, options);
  const bool is_by_srun = options.launchers.empty();
  Gathered gathered = gather(
      is_by_srun ? std::vector{job.route_to(job.nodes)} : routes_of(options.launchers, job.nodes),
      request, progress);
  // One node that is down can keep a whole step from starting, or end it.
  if (is_by_srun && job.nodes.size() > 1 && gathered.launcher_gave_up &&
      !gathered.failures.empty() && gathered.parts.size() < job.nodes.size()) {
    std::vector<Route> routes;
    for (const std::string& node : gathered.unreached) routes.push_back(job.route_to({node}));
    Gathered second = gather(routes, request, progress);
    if (!routes.empty()) gathered.failures.pop_back();  // That one named them all.
    std::move(second.parts.begin(), second.parts.end(), std::back_inserter(gathered.parts));
    std::move(second.failures.begin(), second.failures.end(),
              std::back_inserter(gathered.failures));
  }
  take_in(collector, std::move(gathered), coverage_of(options.launchers), source);
}

void follow(Collector& collector, Trail trail, const ReachOptions& options,
            const std::string& source) {
  std::string slurm = trail.marks.slurm_job;
  const bool by_srun_alone = trail.srun && trail.marks.daemon.empty();
  if (by_srun_alone) slurm = step_of_srun(*trail.srun, options.timeout).value_or(slurm);
  if (!slurm.empty() && trail.logins.empty()) {
    SlurmJob job = find_slurm_job(slurm, options.timeout);
    if (trail.is_other_users && job.marks.uid != trail.marks.uid)
      throw Error("names the Slurm job {}, which is not that user's, so it is not entered", slurm);
    job.marks.daemon = trail.marks.daemon;
    job.marks.name = trail.marks.name;
    return reach_slurm_job(collector, job, options, source);
  }
  if (trail.is_other_users &&
      (options.launchers.empty() ||
       std::any_of(options.launchers.begin(), options.launchers.end(), lacks_hosts))) {
    throw Error(
        "is another user's (uid {}), so its ssh commands and host names are not used: to reach its "
        "other nodes, name them as in --launcher 'ssh node[01-04]', or run mpiwhy as that user",
        trail.marks.uid.value_or(0));
  }
  trail.marks.slurm_job.clear();
  Words hosts;
  for (const Route& login : trail.logins) hosts.push_back(login.hosts.front());
  // Without the launcher's own logins, it is not known to have used all these hosts, and no others.
  const bool is_exact = !hosts.empty() || trail.leads_to_launcher;
  if (hosts.empty() || trail.leads_to_launcher) hosts = trail.hosts;
  std::erase_if(hosts, [](const std::string& each) {
    return each == "localhost" || is_same_host(each, procfs::host_name());
  });
  const std::vector<Route> routes =
      !options.launchers.empty() ? routes_of(options.launchers, hosts)
      : trail.logins.empty() || trail.leads_to_launcher
          ? routes_through({"ssh", "-x", "-o", "BatchMode=yes"}, hosts)
          : trail.logins;
  if (routes.empty()) return;
  take_in(
      collector,
      gather(routes, request_for(collector, trail.marks, options), collector.options().progress),
      is_exact ? coverage_of(options.launchers) : Coverage::kUnknown, source);
}

}  // namespace

void add_slurm_job(Collector& collector, const std::string& id, const ReachOptions& options) {
  const std::string source = "job " + id;
  try {
    reach_slurm_job(collector, find_slurm_job(id, options.timeout), options, source);
  } catch (const Error& error) {
    collector.note_unread({source, error.what()});
  }
}

void add_jobs_behind_launchers(Collector& collector, const ReachOptions& options) {
  const std::string source = "the job";
  try {
    take_in(collector,
            gather(routes_of(options.launchers, {}), request_for(collector, {}, options),
                   collector.options().progress),
            Coverage::kUnknown, source);
  } catch (const Error& error) {
    collector.note_unread({source, error.what()});
  }
}

void add_other_nodes(Collector& collector, int pid, const ReachOptions& options) {
  if (!collector.may_lack_other_nodes()) return;
  const std::string source = fmt::format("the job of pid {}", pid);
  try {
    const int leader = procfs::status(pid, pid).value_or(procfs::Status()).pid;
    follow(collector, follow_trail(ProcessTable::read(), leader), options, source);
  } catch (const Error& error) {
    collector.note_unread({source, error.what()});
  }
}

}  // namespace mpiwhy
