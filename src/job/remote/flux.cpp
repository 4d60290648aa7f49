// Flux: flux jobs describes a job, and flux exec starts a command through its shells. Both talk to
// the instance that FLUX_URI names, and a batch job is an instance of its own.
#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "job/local/process_table.h"
#include "job/remote/rank_selection.h"
#include "job/remote/scheduler_client.h"
#include "job/remote/subprocess.h"

namespace mpiwhy {
namespace flux {
namespace {

// ƒ2Qx7k, the same with a plain f, or a number.
bool is_id(std::string_view id) {
  const std::string plain = contains(id, '.') ? "" : plain_job_id(id);
  return is_digits(plain) || (plain.size() > 1 && plain.starts_with('f') &&
                              all_of(plain, [](unsigned char each) { return std::isalnum(each); }));
}

EnvironmentChanges instance_of(const Environment& environment) {
  return {.set = variables_with("FLUX_URI", environment)};
}

ScheduledJob describe_job(const JobQuery& query) {
  const std::string listing = output_of(
      {"flux", "jobs", "-n", "-o", "{id.f58} {state} {userid} {nodelist}", plain_job_id(query.id)},
      query.limit, instance_of(query.environment));
  const auto fields = split(listing, " \n");
  if (fields.size() < 3 || !is_id(fields[0])) throw Error("flux jobs did not describe a job");
  if (fields[1] == "INACTIVE") throw job_has_ended();
  if (fields.size() < 4) throw job_is_not_running(fields[1]);
  ScheduledJob job{.id = plain_job_id(fields[0])};
  job.selector.variables["FLUX_JOB_ID"] = {job.id};
  job.selector.uid = parse_number(fields[2]);
  for (const std::string& node : expand_hosts(fields[3])) job.add_node(node);
  return job;
}

std::vector<Way> ways(const ScheduledJob& job) {
  // It always runs on all nodes, which is right for the first way.
  const Way through_shells = [&job](const Words& hosts) {
    return std::vector{Route{.prefix = {"flux", "exec", "--jobid=" + job.id, "--dir=/"},
                             .hosts = hosts,
                             .environment = instance_of(job.environment),
                             .is_direct = true}};
  };
  return then_ssh(job, {through_shells});
}

// flux run becomes "flux-job attach OPTIONS ID".
std::optional<std::string> attached_job(int pid, std::chrono::seconds /*limit*/) {
  const Words words = command_line_of(pid);
  if (!contains(words, "attach") || !is_id(words.back())) return std::nullopt;
  return words.back();
}

}  // namespace
}  // namespace flux

constinit const Scheduler kFluxScheduler = {
    .name = "Flux",
    .tag = "flux",
    .client = "flux",
    .site_variables = "FLUX_URI",
    .is_installed = [] { return find_program("flux").has_value(); },
    .is_id = flux::is_id,
    .job_in = [](const Environment& each) { return variable(each, "FLUX_JOB_ID"); },
    .describe = flux::describe_job,
    .ways = flux::ways,
    .job_of_launcher = flux::attached_job,
    .advice =
        "has nodes that were not reached. In a system's own instance, flux exec may need Flux "
        "0.84. For a batch job, enter its instance with flux proxy, and give --job the id that "
        "flux jobs shows there"};

}  // namespace mpiwhy
