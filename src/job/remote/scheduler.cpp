#include "job/remote/scheduler.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "job/remote/subprocess.h"
#include "target/procfs.h"

namespace mpiwhy {

Route ScheduledJob::route_to(const Words& hosts) const {
  Words prefix =
      split_command(fmt::format(fmt::runtime(scheduler->on_every_node),
                                fmt::arg("job", selector.job_id), fmt::arg("count", hosts.size())));
  if (hosts.size() != nodes.size())
    prefix.push_back(
        fmt::format(fmt::runtime(scheduler->only_on_nodes), fmt::arg("nodes", join(hosts, ","))));
  return {prefix, hosts, scheduler};
}

std::optional<std::string> terminal_on_node(std::string_view launcher, const std::string& job,
                                            const std::string& host) {
  const Launcher* row = find_launcher([&](const Launcher& each) { return each.name == launcher; });
  if (row == nullptr || !row->has_scheduler()) return std::nullopt;
  return fmt::format(fmt::runtime(row->scheduler.with_terminal), fmt::arg("job", shell_word(job)),
                     fmt::arg("nodes", shell_word(host)));
}

const Scheduler& installed_scheduler() {
  Words programs;
  for (const Launcher& row : kLaunchers) {
    if (!row.has_scheduler()) continue;
    programs.push_back(split_command(row.scheduler.describe_job).front());
    if (find_program(programs.back())) return row.scheduler;
  }
  throw Error("was not found: {} is not in PATH", join(programs, " or "));
}

ScheduledJob find_scheduled_job(const Scheduler& scheduler, const std::string& id,
                                std::chrono::seconds limit) {
  const std::string job = id.substr(0, id.find('.'));
  // The id may come from a process's environment, and the scheduler would accept a list or a range.
  if (job.empty() || job.find_first_not_of("0123456789_+") != std::string::npos)
    throw Error("has no valid {} job id", scheduler.name);
  std::string listing;
  try {
    listing = output_of(
        split_command(fmt::format(fmt::runtime(scheduler.describe_job), fmt::arg("job", job))),
        limit, scheduler.query_overrides);
  } catch (const Error& error) {
    throw Error("was not found: {}", error.what());
  }
  const auto lines = split(listing, "\n");
  if (lines.empty()) throw Error("has ended. Give mpiwhy its log, or next time use mpiwhy run");
  if (lines.size() > 1)
    throw Error("has {} parts: name one, as in {}_1 or {}+0", lines.size(), job, job);
  const auto fields = split(lines.front(), " ");
  if (fields.size() < 3 || fields[1] == scheduler.queued_state)
    throw Error("is not running, but {}", fields.size() < 2 ? "in an unknown state" : fields[1]);
  ScheduledJob found{&scheduler, {}, expand_hosts(fields[2])};
  found.selector.job_variable = scheduler.job_variable;
  found.selector.job_id = fields[0];
  found.selector.step_variable = scheduler.step_variable;
  if (job.size() < id.size()) found.selector.step_id = id.substr(job.size() + 1);
  if (fields.size() > 3) found.selector.uid = parse_number(fields[3]);
  return found;
}

std::optional<std::string> step_of_launcher(const Scheduler& scheduler, int pid,
                                            std::chrono::seconds limit) {
  if (scheduler.list_steps.empty()) return std::nullopt;
  constexpr std::string_view kStep = "StepId=";
  constexpr std::string_view kOrigin = "SrunHost:Pid=";
  const std::string listing =
      output_of(split_command(scheduler.list_steps), limit, scheduler.query_overrides);
  for (const std::string_view line : split(listing, "\n")) {
    const std::size_t at = line.find(kOrigin);
    if (!line.starts_with(kStep) || at == std::string_view::npos) continue;
    const auto origin = split(line.substr(at + kOrigin.size()), ": ");
    if (origin.size() >= 2 && parse_int(origin[1]) == pid &&
        is_same_host(origin[0], procfs::host_name()))
      return std::string(line.substr(kStep.size(), line.find(' ') - kStep.size()));
  }
  return std::nullopt;
}

}  // namespace mpiwhy
