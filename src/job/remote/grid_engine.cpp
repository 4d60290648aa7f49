// Grid Engine: qstat describes a job, and qrsh -inherit starts a task of it, from any host.
#include <unistd.h>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "job/remote/scheduler_client.h"
#include "job/remote/subprocess.h"

namespace mpiwhy {
namespace grid_engine {
namespace {

// 4711, or 4711.2 for a task of an array.
bool is_id(std::string_view id) {
  const std::size_t dot = id.find('.');
  return is_digits(id.substr(0, dot)) && is_digits(id.substr(dot + 1));
}

std::optional<std::string> job_in(const Environment& environment) {
  const auto number = variable(environment, "JOB_ID");  // Many programs use this name.
  const auto task = variable(environment, "SGE_TASK_ID");
  if (!number || !task) return std::nullopt;
  return is_digits(*task) ? *number + "." + *task : *number;
}

ScheduledJob job_with(const std::string& id) {
  ScheduledJob job{.id = id};
  const std::size_t dot = id.find('.');
  job.selector.variables["JOB_ID"] = {id.substr(0, dot)};
  job.selector.variables["SGE_TASK_ID"] = {dot != std::string::npos ? id.substr(dot + 1)
                                                                    : "undefined"};
  job.selector.uid = geteuid();
  return job;
}

// The text in the first element of this name, or else nothing. A job's own text has no "<".
std::string element(std::string_view xml, std::string_view name) {
  const std::string tag = fmt::format("<{}>", name);
  const std::size_t at = xml.find(tag);
  if (at == std::string_view::npos) return "";
  xml.remove_prefix(at + tag.size());
  return std::string(xml.substr(0, xml.find('<')));
}

// One for each slot of a running job, and one for the tasks that wait.
struct Slot {
  std::string owner;
  std::string state;
  std::string queue;  // QUEUE@HOST; empty if it waits
  std::string task;
};

std::vector<Slot> slots_of(const std::string& number, std::chrono::seconds limit) {
  Words command = {program_beside("qrsh", "qstat").value_or("qstat"), "-xml", "-g", "t"};
  if (geteuid() == 0) append(command, {"-u", "*"});
  const std::string listing = output_of(command, limit);
  if (listing.find("<job_info") == std::string::npos)
    throw Error("qstat -xml did not list Grid Engine's jobs");
  std::vector<Slot> slots;
  for (std::size_t at = 0; (at = listing.find("<job_list", at)) != std::string::npos; ++at) {
    const auto xml = std::string_view(listing).substr(at, listing.find("</job_list>", at) - at);
    if (element(xml, "JB_job_number") != number) continue;
    slots.push_back({element(xml, "JB_owner"), element(xml, "state"), element(xml, "queue_name"),
                     element(xml, "tasks")});
  }
  return slots;
}

ScheduledJob describe_job(const JobQuery& query) {
  const std::size_t dot = query.id.find('.');
  const std::string number = query.id.substr(0, dot);
  std::vector<Slot> slots = slots_of(number, query.limit);
  if (slots.empty()) throw Error("qstat lists no such job of yours, so it may have ended");
  const Slot last = slots.back();
  std::erase_if(slots, [&](const Slot& each) {
    return each.queue.empty() ||
           (dot != std::string::npos && each.task != query.id.substr(dot + 1));
  });
  if (slots.empty()) {
    throw dot == std::string::npos ? job_is_not_running("in state " + last.state)
                                   : JobNotReadable("is no running task of an array");
  }
  const std::string task = slots.front().task;
  ScheduledJob job = job_with(task.empty() ? number : number + "." + task);
  job.selector.uid = uid_of_user(last.owner);
  for (const Slot& slot : slots) {
    if (slot.task != task) throw job_is_an_array(job.id);
    job.add_node(std::string_view(slot.queue).substr(slot.queue.find('@') + 1));
  }
  return job;
}

ScheduledJob describe_from_inside(const JobQuery& query) {
  ScheduledJob job = job_with(job_in(query.environment).value_or(query.id));
  for (const std::string& host : hosts_in_file(query.environment, "PE_HOSTFILE"))
    job.add_node(host);
  return job;
}

std::vector<Way> ways(const ScheduledJob& job) {
  const Way through_qrsh = [&job](const Words& hosts) {
    Environment variables = variables_with("SGE_", job.environment);
    for (const auto& [name, values] : job.selector.variables) variables[name] = values.front();
    std::vector<Route> routes;
    for (const std::string& host : hosts)
      routes.push_back({{"qrsh", "-inherit", "-nostdin", host}, {host}, {.set = variables}});
    return routes;
  };
  return then_ssh(job, {through_qrsh});
}

}  // namespace
}  // namespace grid_engine

constinit const Scheduler kGridEngineScheduler = {
    .name = "Grid Engine",
    .tag = "sge",
    .client = "qstat",
    .site_variables = "SGE_ROOT",
    .is_installed = [] { return program_beside("qrsh", "qstat").has_value(); },
    .is_id = grid_engine::is_id,
    .job_in = grid_engine::job_in,
    .describe = grid_engine::describe_job,
    .describe_from_inside = grid_engine::describe_from_inside,
    .ways = grid_engine::ways,
    .advice =
        "has nodes that were not reached. Apart from ssh, Grid Engine lets a command onto a node "
        "only if the job's parallel environment has control_slaves, and a slot there has no task. "
        "Next time start the job with mpiwhy run --hang-after SECONDS"};

}  // namespace mpiwhy
