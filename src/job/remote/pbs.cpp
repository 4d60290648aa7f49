// OpenPBS, PBS Professional and Torque: qstat describes a job. Their task manager starts a command
// on a node only for a process that has the job's cookie, and sends its output to the job's own.
#include <unistd.h>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "job/remote/rank_selection.h"
#include "job/remote/scheduler_client.h"
#include "job/remote/subprocess.h"

namespace mpiwhy {
namespace pbs {
namespace {

std::optional<std::string> find_qstat() {
  for (const char* marker : {"pbs_tmrsh", "pbsdsh", "pbsnodes"}) {
    if (auto path = program_beside(marker, "qstat")) return path;
  }
  const auto first = find_program("qstat");
  return first != program_beside("qrsh", "qstat") ? first : std::nullopt;
}

// 4711, 4711[2].server or 4711.server@other. In 4711.2, the 2 is no server.
bool is_id(std::string_view id) {
  const auto parsed = parse_job_id(id);
  if (!parsed || parsed->rest.empty()) return parsed.has_value();
  const auto names = split(parsed->rest, "@");
  return contains(std::string_view(".@"), parsed->rest[0]) && !names.empty() &&
         !is_digits(parsed->rest.substr(1)) && all_of(names, is_host_name);
}

// qstat -f prints "    NAME = VALUE", and goes on with a long value after a newline and a tab.
std::map<std::string, std::string> attributes_in(std::string_view listing) {
  std::map<std::string, std::string> attributes;
  std::string* value = nullptr;
  for (const std::string_view line : split(listing, "\n")) {
    if (line.starts_with('\t') && value != nullptr) {
      *value += line.substr(1);
    } else if (const std::size_t at = line.find(" = "); at != std::string_view::npos) {
      const auto [entry, is_new] =
          attributes.emplace(trim(line.substr(0, at)), line.substr(at + 3));
      value = is_new ? &entry->second : nullptr;
    }
  }
  return attributes;
}

ScheduledJob job_with(const std::string& id) {
  ScheduledJob job{.id = id};
  job.selector.variables["PBS_JOBID"] = {plain_job_id(id.substr(0, id.find('@')))};
  job.selector.uid = geteuid();
  return job;
}

ScheduledJob describe_job(const JobQuery& query) {
  const auto qstat = find_qstat();
  if (!qstat) throw Error("PBS's qstat is not in PATH");
  constexpr std::string_view kHeading = "Job Id:";
  const std::string listing = output_of({*qstat, "-f", query.id}, query.limit);
  const std::size_t at = listing.find(kHeading);
  const auto words = split(std::string_view(listing).substr(std::min(at, listing.size())), " \t\n");
  if (words.size() < 3 || !is_id(words[2])) throw Error("qstat -f did not describe a PBS job");
  const JobId id = *parse_job_id(words[2]);
  if (id.index == "") throw job_is_an_array(id.number + "[1]");
  auto attributes = attributes_in(listing);
  const std::string& state = attributes["job_state"];
  if (lists_word("F C X", state)) throw job_has_ended();
  if (!lists_word("R E S U", state)) throw job_is_not_running("in state " + state);
  ScheduledJob job = job_with(std::string(words[2]));
  const std::string& owner = attributes["Job_Owner"];
  job.selector.uid = uid_of_user(owner.substr(0, owner.find('@')));
  // "n1/0*4+n2/0*4", or Torque's "n1/0-3,5+n2/0".
  for (const std::string_view chunk : split(attributes["exec_host"], "+"))
    job.add_node(chunk.substr(0, chunk.find_first_of(":/")));
  return job;
}

ScheduledJob describe_from_inside(const JobQuery& query) {
  ScheduledJob job = job_with(variable(query.environment, "PBS_JOBID").value_or(query.id));
  for (const std::string& host : hosts_in_file(query.environment, "PBS_NODEFILE"))
    job.add_node(host);
  return job;
}

// Both programs want a host as the node file spells it, which qstat may shorten.
std::vector<Route> through_task_manager(const ScheduledJob& job, const Words& command,
                                        const Words& hosts) {
  const Words spellings = hosts_in_file(job.environment, "PBS_NODEFILE");
  std::vector<Route> routes;
  for (const std::string& host : hosts) {
    const std::string* spelling =
        find_first(spellings, [&](const std::string& each) { return is_same_host(each, host); });
    routes.push_back({.prefix = command,
                      .hosts = {host},
                      .environment = {.set = variables_with("PBS_", job.environment)},
                      .is_direct = true,
                      .answers_in_file = true});
    routes.back().prefix.push_back(spelling != nullptr ? *spelling : host);
    if (command.size() > 1) routes.back().prefix.emplace_back("--");
  }
  return routes;
}

std::vector<Way> ways(const ScheduledJob& job) {
  std::vector<Way> found;
  const bool has_tmrsh = find_program("pbs_tmrsh").has_value();  // Torque has none.
  if (job.environment.contains("PBS_NODEFILE") && (has_tmrsh || find_program("pbsdsh"))) {
    const Words command = has_tmrsh ? Words{"pbs_tmrsh"} : Words{"pbsdsh", "-h"};
    found.emplace_back(
        [&job, command](const Words& hosts) { return through_task_manager(job, command, hosts); });
  }
  // This makes the collector a process of the job, as sites that kill strangers require.
  if (const auto attach = find_program("pbs_attach")) {
    const Words wrapper = {*attach, "-j", job.id};
    found.emplace_back([wrapper](const Words& hosts) { return routes_over_ssh(hosts, wrapper); });
  }
  return then_ssh(job, std::move(found));
}

}  // namespace
}  // namespace pbs

constinit const Scheduler kPbsScheduler = {
    .name = "PBS",
    .tag = "pbs",
    .client = "qstat",
    .is_installed = [] { return pbs::find_qstat().has_value(); },
    .is_id = pbs::is_id,
    .job_in = [](const Environment& each) { return variable(each, "PBS_JOBID"); },
    .describe = pbs::describe_job,
    .describe_from_inside = pbs::describe_from_inside,
    .ways = pbs::ways,
    .advice =
        "has nodes that were not reached. Apart from ssh, PBS lets a command onto them only from "
        "the job's first node, and it answers through your home folder. Run mpiwhy on that node, "
        "or next time start the job with mpiwhy run --hang-after SECONDS"};

}  // namespace mpiwhy
