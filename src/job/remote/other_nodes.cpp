#include "job/remote/other_nodes.h"

#include "base/containers.h"
#include "base/text.h"
#include "job/remote/fan_out.h"
#include "job/remote/node_discovery.h"
#include "job/remote/scheduler.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

// Whether the nodes that were asked are all the nodes of the job.
enum class Coverage { kWhole, kUnknown };

NodeRequest request_for(const Collector& collector, JobSelector selector,
                        const RemoteOptions& remote) {
  const CollectOptions& options = collector.options();
  const auto& address = options.inspect.address;
  return {random_id(),
          std::move(selector),
          options.samples,
          options.inspect.use_replica,
          options.inspect.system_lines,
          options.ranks ? options.ranks->text() : "",
          RankSet::of(collector.ranks_read()).text(),
          address ? std::optional(address->value()) : std::nullopt,
          remote.timeout,
          static_cast<int>(options.inspect.heap),
          options.inspect.values.expression.value_or(""),
          options.inspect.values.keeps_all,
          options.inspect.values_only};
}

void add_results(Collector& collector, NodeResults results, Coverage coverage,
                 const std::string& source) {
  bool has_any = !collector.ranks_read().empty();
  for (Unread& each : results.failures) collector.note_unread(std::move(each));
  for (Job& part : results.parts) {
    has_any = has_any || !part.processes.empty();
    collector.add_part(std::move(part));
  }
  for (Unread& each : results.remarks) collector.note_unread(std::move(each));
  collector.classify_missing_ranks(coverage == Coverage::kWhole && results.is_complete());
  if (!has_any && !results.parts.empty()) {
    collector.note_unread({source, fmt::format("has no rank on the {} that answered: they have not "
                                               "started, have ended, or are another user's",
                                               counted(results.parts.size(), "node"))});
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
  return all_of(launchers, lacks_hosts) ? Coverage::kWhole : Coverage::kUnknown;
}

void read_scheduled_job(Collector& collector, const ScheduledJob& job, const RemoteOptions& options,
                        const std::string& source) {
  const Progress& progress = collector.options().progress;
  const NodeRequest request = request_for(collector, job.selector, options);
  const bool is_by_scheduler = options.launchers.empty();
  NodeResults results = read_nodes(is_by_scheduler ? std::vector{job.route_to(job.nodes)}
                                                   : routes_of(options.launchers, job.nodes),
                                   request, progress);
  // One node that is down can keep a whole step from starting, or end it.
  if (is_by_scheduler && job.nodes.size() > 1 && results.launcher_gave_up &&
      !results.failures.empty() && results.parts.size() < job.nodes.size()) {
    std::vector<Route> routes;
    for (const std::string& node : results.unreached) routes.push_back(job.route_to({node}));
    NodeResults second = read_nodes(routes, request, progress);
    if (!routes.empty()) results.failures.pop_back();  // It lists the nodes that were just retried.

    results.has_partial_answer = results.has_partial_answer || second.has_partial_answer;
    std::move(second.parts.begin(), second.parts.end(), std::back_inserter(results.parts));
    std::move(second.failures.begin(), second.failures.end(), std::back_inserter(results.failures));
  }
  add_results(collector, std::move(results), coverage_of(options.launchers), source);
}

void read_discovered_nodes(Collector& collector, JobNodes nodes, const RemoteOptions& options,
                           const std::string& source) {
  std::string id = nodes.job_id;
  if (nodes.scheduler_launcher && nodes.selector.daemon.empty())
    id =
        step_of_launcher(*nodes.scheduler, *nodes.scheduler_launcher, options.timeout).value_or(id);
  if (!id.empty() && nodes.ssh_commands.empty()) {
    ScheduledJob job = find_scheduled_job(*nodes.scheduler, id, options.timeout);
    if (nodes.is_other_users && job.selector.uid != nodes.selector.uid)
      throw Error("names the {} job {}, which is not that user's, so it is not read",
                  nodes.scheduler->name, id);
    job.selector.daemon = nodes.selector.daemon;
    job.selector.name = nodes.selector.name;
    return read_scheduled_job(collector, job, options, source);
  }
  if (nodes.is_other_users &&
      (options.launchers.empty() || any_of(options.launchers, lacks_hosts))) {
    throw Error(
        "is another user's (uid {}), so its ssh commands and host names are not used: to reach its "
        "other nodes, name them as in --launcher 'ssh node[01-04]', or run mpiwhy as that user",
        nodes.selector.uid.value_or(0));
  }

  Words hosts;
  for (const Route& ssh : nodes.ssh_commands) hosts.push_back(ssh.hosts.front());
  // Only the launcher's own ssh commands show that it has used exactly these hosts.
  const bool is_exact = !hosts.empty() || nodes.points_to_launcher_node;
  if (hosts.empty() || nodes.points_to_launcher_node) hosts = nodes.hosts;
  std::erase_if(hosts, [](const std::string& each) {
    return each == "localhost" || is_same_host(each, procfs::host_name());
  });
  const std::vector<Route> routes =
      !options.launchers.empty() ? routes_of(options.launchers, hosts)
      : nodes.ssh_commands.empty() || nodes.points_to_launcher_node
          ? routes_through({"ssh", "-x", "-o", "BatchMode=yes"}, hosts)
          : nodes.ssh_commands;
  if (routes.empty()) return;
  add_results(collector,
              read_nodes(routes, request_for(collector, nodes.selector, options),
                         collector.options().progress),
              is_exact ? coverage_of(options.launchers) : Coverage::kUnknown, source);
}

}  // namespace

void add_scheduled_job(Collector& collector, const std::string& id, const RemoteOptions& options) {
  const std::string source = "job " + id;
  try {
    read_scheduled_job(collector, find_scheduled_job(installed_scheduler(), id, options.timeout),
                       options, source);
  } catch (const Error& error) {
    collector.note_unread({source, error.what()});
  }
}

void add_jobs_behind_launchers(Collector& collector, const RemoteOptions& options) {
  const std::string source = "the job";
  try {
    add_results(collector,
                read_nodes(routes_of(options.launchers, {}), request_for(collector, {}, options),
                           collector.options().progress),
                Coverage::kUnknown, source);
  } catch (const Error& error) {
    collector.note_unread({source, error.what()});
  }
}

void add_other_nodes(Collector& collector, int pid, const RemoteOptions& options) {
  if (!collector.may_lack_other_nodes()) return;
  const std::string source = fmt::format("the job of pid {}", pid);
  try {
    const int leader = procfs::status_of(pid).pid;
    read_discovered_nodes(collector, discover_nodes(ProcessTable::read(), leader), options, source);
  } catch (const Error& error) {
    collector.note_unread({source, error.what()});
  }
}

}  // namespace mpiwhy
