#include "job/remote/other_nodes.h"

#include "base/containers.h"
#include "base/text.h"
#include "job/remote/fan_out.h"
#include "job/remote/node_discovery.h"
#include "job/remote/scheduled_reading.h"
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
  for (Unread& each : results.launch_failures) collector.note_unread(std::move(each));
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
  const Way through_launchers = [&](const Words& hosts) {
    return routes_of(options.launchers, hosts);
  };
  const bool is_by_scheduler = options.launchers.empty();
  NodeResults results =
      read_job_nodes(job.nodes, is_by_scheduler ? ways_onto(job) : std::vector{through_launchers},
                     request, progress);
  if (is_by_scheduler && !results.unreached.empty() && !job.scheduler->advice.empty())
    results.remarks.push_back({source, std::string(job.scheduler->advice)});
  add_results(collector, std::move(results), coverage_of(options.launchers), source);
}

void read_discovered_nodes(Collector& collector, JobNodes nodes, const RemoteOptions& options,
                           const std::string& source) {
  JobQuery query{nodes.job_id, options.timeout, nodes.environment, true};
  if (nodes.scheduler_launcher && nodes.selector.daemon.empty()) {
    query.id = nodes.scheduler->job_of_launcher(*nodes.scheduler_launcher, options.timeout)
                   .value_or(query.id);
  }
  if (!query.id.empty() && nodes.ssh_commands.empty()) {
    ScheduledJob job = find_scheduled_job(*nodes.scheduler, query);
    if (nodes.is_other_users && job.selector.uid != nodes.selector.uid)
      throw Error("names the {} job {}, which is not that user's, so it is not read",
                  nodes.scheduler->name, query.id);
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
  const bool is_exact = (!hosts.empty() || nodes.points_to_launcher_node) && !nodes.may_be_subtree;
  if (hosts.empty() || nodes.points_to_launcher_node) hosts = nodes.hosts;
  std::erase_if(hosts, is_this_host);
  const std::vector<Route> routes = !options.launchers.empty() ? routes_of(options.launchers, hosts)
                                    : nodes.ssh_commands.empty() || nodes.points_to_launcher_node
                                        ? routes_over_ssh(hosts)
                                        : nodes.ssh_commands;
  if (routes.empty()) {
    // The ranks that were read have now told the size, and so which ranks are missing.
    if (nodes.lacks_size) collector.classify_missing_ranks(nodes.has_lost_own_ranks);
    return;
  }
  add_results(collector,
              read_nodes(routes, request_for(collector, nodes.selector, options),
                         collector.options().progress),
              is_exact ? coverage_of(options.launchers) : Coverage::kUnknown, source);
}

}  // namespace

void add_scheduled_job(Collector& collector, const std::string& id, const RemoteOptions& options) {
  const std::string source = "job " + id;
  try {
    read_scheduled_job(collector, find_scheduled_job(id, options.timeout), options, source);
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
