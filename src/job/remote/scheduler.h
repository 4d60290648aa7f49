// What Slurm says of a job, and the step that puts a collector on each of its nodes.
#pragma once

#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct SlurmJob {
  JobSelector selector;
  Words nodes;

  // It shares the job's processors, and leaves the job's own steps alone.
  Route route_to(const Words& hosts) const;
};

// `id` is as squeue prints it, perhaps with a step: 4711, 4711.2, 4711_5. Throws unless it runs.
SlurmJob find_slurm_job(const std::string& id, std::chrono::seconds limit);

// "JOB.STEP" of an srun on this machine.
std::optional<std::string> step_of_srun(int pid, std::chrono::seconds limit);

}  // namespace mpiwhy
