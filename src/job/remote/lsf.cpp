// LSF: bjobs describes a job, and blaunch starts a command on its nodes, but only from inside it.
#include <unistd.h>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "job/remote/scheduler_client.h"
#include "job/remote/subprocess.h"

namespace mpiwhy {
namespace lsf {
namespace {

bool is_id(std::string_view id) {
  const auto parsed = parse_job_id(id);
  return parsed && parsed->rest.empty() && parsed->index != "";
}

// The index is 0 outside an array.
std::string id_of(std::string_view number, std::string_view index) {
  return is_digits(index) && index != "0" ? fmt::format("{}[{}]", number, index)
                                          : std::string(number);
}

std::optional<std::string> job_in(const Environment& environment) {
  const auto number = variable(environment, "LSB_JOBID");
  if (!number) return std::nullopt;
  return id_of(*number, variable(environment, "LSB_JOBINDEX").value_or(""));
}

ScheduledJob job_with(const std::string& id) {
  ScheduledJob job{.id = id};
  const JobId parsed = parse_job_id(id).value_or(JobId());
  job.selector.variables["LSB_JOBID"] = {parsed.number};
  if (parsed.index) job.selector.variables["LSB_JOBINDEX"] = {*parsed.index};
  job.selector.uid = geteuid();
  return job;
}

ScheduledJob describe_job(const JobQuery& query) {
  enum Field : std::uint8_t { kNumber, kIndex, kState, kUser, kHosts, kCount };
  // Without -X, a site's host groups stand in for their hosts.
  const std::string listing =
      output_of({"bjobs", "-noheader", "-X", "-o", "jobid jobindex stat user exec_host", query.id},
                query.limit);
  std::vector<std::vector<std::string_view>> records;
  for (const std::string_view line : split(listing, "\n")) {
    auto fields = split(line, " ");
    if (fields.size() == kCount && is_digits(fields[kNumber])) records.push_back(std::move(fields));
  }
  if (records.empty()) throw Error("bjobs did not describe an LSF job");
  const auto* running = find_first(
      records, [](const auto& each) { return lists_word("RUN USUSP SSUSP UNKWN", each[kState]); });
  if (running == nullptr) {
    const std::string_view state = records.back()[kState];
    throw lists_word("DONE EXIT", state) ? job_has_ended() : job_is_not_running(state);
  }
  ScheduledJob job = job_with(id_of((*running)[kNumber], (*running)[kIndex]));
  if (records.size() > 1) throw job_is_an_array(job.id);
  job.selector.uid = uid_of_user(std::string((*running)[kUser]));
  // "4*n1:4*n2" or "n1:n1:n2".
  for (const std::string_view slots : split((*running)[kHosts], ":"))
    job.add_node(slots.substr(slots.find('*') + 1));
  return job;
}

ScheduledJob describe_from_inside(const JobQuery& query) {
  ScheduledJob job = job_with(job_in(query.environment).value_or(query.id));
  const std::string slots = variable(query.environment, "LSB_MCPU_HOSTS").value_or("");
  const auto words = split(slots, " ");  // "n1 4 n2 4"
  for (std::size_t at = 0; at < words.size(); at += 2) job.add_node(words[at]);
  return job;
}

std::vector<Way> ways(const ScheduledJob& job) {
  std::vector<Way> found;
  // An application profile can have the job killed as soon as any of its tasks ends.
  const std::string action = variable(job.environment, "LSB_DJOB_RTASK_GONE_ACTION").value_or("");
  if (!job.environment.empty() && action.find("KILLJOB") == std::string::npos) {
    found.emplace_back([&job](const Words& hosts) {
      return std::vector{Route{{"blaunch", "-z", join(hosts, " ")},
                               hosts,
                               {.set = variables_with("LSB_ LSF_ LS_ __LSF_", job.environment)}}};
    });
  }
  return then_ssh(job, std::move(found));
}

}  // namespace
}  // namespace lsf

constinit const Scheduler kLsfScheduler = {
    .name = "LSF",
    .tag = "lsf",
    .client = "bjobs",
    .site_variables = "LSF_ENVDIR",
    .is_installed = [] { return find_program("bjobs").has_value(); },
    .is_id = lsf::is_id,
    .job_in = lsf::job_in,
    .describe = lsf::describe_job,
    .describe_from_inside = lsf::describe_from_inside,
    .ways = lsf::ways,
    .advice =
        "has nodes that were not reached. Apart from ssh, LSF lets a command onto them only from "
        "inside the job. Run mpiwhy in a shell that battach opens there, or next time start the "
        "job with mpiwhy run --hang-after SECONDS"};

}  // namespace mpiwhy
