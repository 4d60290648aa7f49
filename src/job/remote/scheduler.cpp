#include "job/remote/scheduler.h"

#include "base/error.h"
#include "base/text.h"
#include "job/remote/subprocess.h"
#include "target/procfs.h"

namespace mpiwhy {

Route SlurmJob::route_to(const Words& hosts) const {
  Words prefix = {"srun",
                  "--jobid=" + selector.slurm_job,
                  "--overlap",
                  "--whole",
                  std::string(kOwnStep),
                  fmt::format("--nodes={}", hosts.size()),
                  fmt::format("--ntasks={}", hosts.size()),
                  "--ntasks-per-node=1",
                  "--mpi=none",
                  "--kill-on-bad-exit=0",
                  "--wait=0",
                  "--chdir=/",
                  "--input=none",
                  "--export=ALL",
                  "--label",
                  "--quiet"};
  if (hosts.size() != nodes.size()) prefix.push_back("--nodelist=" + join(hosts, ","));
  return {prefix, hosts};
}

SlurmJob find_slurm_job(const std::string& id, std::chrono::seconds limit) {
  const std::string job = id.substr(0, id.find('.'));
  // It may come from a process's environment, and squeue would take a list or a range.
  if (job.empty() || job.find_first_not_of("0123456789_+") != std::string::npos)
    throw Error("has no valid Slurm job id");
  std::string listing;
  try {
    listing = output_of({"squeue", "--noheader", "--jobs=" + job, "--format=%A %T %N %U"}, limit);
  } catch (const Error& error) {
    throw Error("was not found: {}", error.what());
  }
  const auto lines = split(listing, "\n");
  if (lines.empty()) throw Error("has ended. Give mpiwhy its log, or next time use mpiwhy run");
  if (lines.size() > 1)
    throw Error("has {} parts: name one, as in {}_1 or {}+0", lines.size(), job, job);
  const auto fields = split(lines.front(), " ");
  if (fields.size() < 3 || fields[1] == "PENDING")
    throw Error("is not running, but {}", fields.size() < 2 ? "in an unknown state" : fields[1]);
  SlurmJob found{{std::string(fields[0]), job.size() < id.size() ? id.substr(job.size() + 1) : ""},
                 expand_hosts(fields[2])};
  if (fields.size() > 3) found.selector.uid = parse_number(fields[3]);
  return found;
}

std::optional<std::string> step_of_srun(int pid, std::chrono::seconds limit) {
  constexpr std::string_view kStep = "StepId=";
  constexpr std::string_view kOrigin = "SrunHost:Pid=";
  const std::string listing = output_of({"scontrol", "--oneliner", "show", "step"}, limit);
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
