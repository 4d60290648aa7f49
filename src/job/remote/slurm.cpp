// Slurm: squeue describes a job, and srun starts a step beside its own, from anywhere.
#include <set>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "job/remote/scheduler_client.h"
#include "job/remote/subprocess.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace slurm {
namespace {

using Version = std::pair<int, int>;
constexpr Version kFirstWithOverlap = {20, 11};
constexpr Version kFirstThatSharesAll = {22, 5};  // Before it, --overlap shares only processors.

// These find the cluster, or authenticate to it.
constexpr WordList kKeptVariables = "SLURM_CONF SLURM_JWT SLURM_SACK_ SLURM_CLUSTERS";

// A line of squeue: a plain job, a task of an array, or a component of a heterogeneous job.
struct Record {
  std::string id;
  std::string state;
  std::string nodes;
  std::optional<std::uint64_t> uid;
  std::string name;  // 4711, 4711_2 or 4711+1
};

std::vector<Record> records_of(const std::string& job, std::chrono::seconds limit) {
  const std::string listing = output_of(
      {"squeue", "--noheader", "--jobs=" + job, "--format=%A %T %N %U %i"}, limit, {"SQUEUE_"});
  std::vector<Record> records;
  for (const std::string_view line : split(listing, "\n")) {
    const auto words = split(line, " ");
    Words fields(words.begin(), words.end());
    // SLURM_CLUSTERS adds a line with the cluster's name.
    if (fields.size() < 2 || !is_digits(fields[0])) continue;
    if (fields[1] == "PENDING" && fields.size() == 4) fields.emplace(fields.begin() + 2);
    fields.resize(5);
    records.push_back({fields[0], fields[1], fields[2], parse_number(fields[3]), fields[4]});
  }
  return records;
}

bool is_id(std::string_view id) {
  return is_digits(id.substr(0, 1)) && id.find_first_not_of("0123456789_+.") == std::string::npos;
}

ScheduledJob describe_job(const JobQuery& query) {
  const std::string id = query.id.substr(0, query.id.find('.'));
  std::vector<Record> records = records_of(id, query.limit);
  if (records.empty()) throw job_has_ended();
  const std::size_t plus = records.front().name.find('+');
  if (plus != std::string::npos) {
    // Its ranks span all components, and squeue lists them all only for the leader's id.
    const std::string leader = records.front().name.substr(0, plus);
    if (leader != id) records = records_of(leader, query.limit);
    if (records.empty()) throw job_has_ended();
    sort_by(records, [](const Record& each) { return parse_number(each.id); });
  } else if (records.size() > 1) {
    // One task of an array keeps the array's id, for which squeue lists them all.
    const Record* own = find_first(records, [&](const Record& each) { return each.id == id; });
    const Record* running =
        find_first(records, [](const Record& each) { return each.state != "PENDING"; });
    if (running == nullptr) throw job_is_not_running("PENDING");
    if (!query.is_from_process || own == nullptr) throw job_is_an_array(running->name);
    records = {*own};
  }
  ScheduledJob job{.id = records.front().id};
  job.selector.uid = records.front().uid;
  for (const Record& record : records) {
    if (record.state == "PENDING" || record.nodes.empty()) throw job_is_not_running(record.state);
    job.selector.variables["SLURM_JOB_ID"].push_back(record.id);
    const Words nodes = expand_hosts(record.nodes);
    if (plus == std::string::npos) {
      job.nodes = nodes;
      continue;
    }
    job.components.push_back(nodes);
    for (const std::string& node : nodes) job.add_node(node);
  }
  if (id.size() < query.id.size()) {
    const std::string step = query.id.substr(id.size() + 1);
    job.selector.variables["SLURM_STEP_ID"] = {step.substr(0, step.find('+'))};
  }
  return job;
}

// From "slurm 23.11.4" or "slurm-wlm 20.11.4".
std::optional<Version> installed_version(std::chrono::seconds limit) {
  try {
    const std::string text = output_of({"srun", "--version"}, limit);
    const auto words = split(text, " .\n");
    if (words.size() < 3 || !parse_int(words[1]) || !parse_int(words[2])) return std::nullopt;
    return Version{*parse_int(words[1]), *parse_int(words[2])};
  } catch (const Error&) {
    return std::nullopt;  // Starting the step will show what is wrong.
  }
}

// `options` say more about the step; `nodes` are those of the job, or of that component.
Route step_on(const ScheduledJob& job, const Words& options, const Words& nodes,
              const Words& hosts) {
  Words prefix = split_command(fmt::format(
      "srun --jobid={0} --overlap --whole --job-name=mpiwhy --nodes={1} --ntasks={1} "
      "--ntasks-per-node=1 --mpi=none --kill-on-bad-exit=0 --wait=0 --chdir=/ --input=none "
      "--export=ALL --label --quiet",
      job.id, hosts.size()));
  append(prefix, options);
  if (hosts.size() != nodes.size()) prefix.push_back("--nodelist=" + join(hosts, ","));
  return {prefix, hosts, {"SLURM_ SRUN_", kKeptVariables}};
}

// A step is in one component.
std::vector<Route> steps_on(const ScheduledJob& job, const Words& options, const Words& hosts) {
  if (job.components.empty()) return {step_on(job, options, job.nodes, hosts)};
  std::vector<Route> routes;
  std::set<std::string> left(hosts.begin(), hosts.end());
  for (std::size_t group = 0; group < job.components.size(); ++group) {
    Words its_hosts = job.components[group];
    std::erase_if(its_hosts, [&](const std::string& host) { return left.erase(host) == 0; });
    Words its_options = options;
    its_options.push_back(fmt::format("--het-group={}", group));
    if (!its_hosts.empty())
      routes.push_back(step_on(job, its_options, job.components[group], its_hosts));
  }
  return routes;
}

std::vector<Way> ways(const ScheduledJob& job) {
  const Version version = installed_version(job.limit).value_or(kFirstThatSharesAll);
  if (version < kFirstWithOverlap) {
    throw Error(
        "is under Slurm {}.{:02}, whose srun cannot start a step beside the job's own; 20.11 and "
        "later can. Add --launcher ssh",
        version.first, version.second);
  }
  const Words options = version < kFirstThatSharesAll ? Words{"--mem=0", "--gres=none"} : Words();
  std::vector<Way> found = {
      [&job, options](const Words& hosts) { return steps_on(job, options, hosts); }};
  if (job.nodes.size() == 1) return found;
  // One node that is down can keep a whole step from starting, or end it.
  found.emplace_back([&job, options](const Words& hosts) {
    std::vector<Route> routes;
    for (const std::string& host : hosts) append(routes, steps_on(job, options, {host}));
    return routes;
  });
  return found;
}

// The option that names that node's component. Empty for a plain job.
std::string component_option(const std::string& job, const std::string& host) {
  try {
    const auto components = describe_job({job, std::chrono::seconds(3), {}, true}).components;
    for (std::size_t group = 0; group < components.size(); ++group) {
      if (contains(components[group], host)) return fmt::format(" --het-group={}", group);
    }
  } catch (const Error&) {
    return "";  // Most jobs are plain, and srun itself says if this one is not.
  }
  return "";
}

std::optional<std::string> step_of_srun(int pid, std::chrono::seconds limit) {
  constexpr std::string_view kStep = "StepId=";
  const std::string listing = output_of({"scontrol", "--oneliner", "show", "step"}, limit);
  for (const std::string_view line : split(listing, "\n")) {
    constexpr std::string_view kOrigin = "SrunHost:Pid=";
    const std::size_t at = line.find(kOrigin);
    if (!line.starts_with(kStep) || at == std::string_view::npos) continue;
    const auto origin = split(line.substr(at + kOrigin.size()), ": ");
    if (origin.size() >= 2 && parse_int(origin[1]) == pid &&
        is_same_host(origin[0], procfs::host_name()))
      return std::string(line.substr(kStep.size(), line.find(' ') - kStep.size()));
  }
  return std::nullopt;
}

}  // namespace
}  // namespace slurm

constinit const Scheduler kSlurmScheduler = {
    .name = "Slurm",
    .tag = "slurm",
    .client = "squeue",
    .is_installed = [] { return find_program("squeue").has_value(); },
    .is_id = slurm::is_id,
    .job_in = [](const Environment& each) { return variable(each, "SLURM_JOB_ID"); },
    .describe = slurm::describe_job,
    .ways = slurm::ways,
    .job_of_launcher = slurm::step_of_srun};

std::optional<std::string> terminal_on_node(std::string_view launcher, const std::string& job,
                                            const std::string& host) {
  if (launcher != "srun") return std::nullopt;
  return fmt::format("srun --jobid={}{} --overlap --pty -N1 -n1 -w {}", shell_word(job),
                     slurm::component_option(job, host), shell_word(host));
}

}  // namespace mpiwhy
