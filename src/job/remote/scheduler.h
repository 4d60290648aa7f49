// Asks a batch scheduler where a job runs, and builds the command that starts a collector there.
#pragma once

#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct ScheduledJob {
  const Scheduler* scheduler = nullptr;
  JobSelector selector;
  Words nodes;

  Route route_to(const Words& hosts) const;
};

// The scheduler that --job means: the first in the table that is installed here. Throws if none is.
const Scheduler& installed_scheduler();

// `id` is as the scheduler prints it, perhaps with a step: 4711, 4711.2, 4711_5. Throws unless the
// job is running.
ScheduledJob find_scheduled_job(const Scheduler& scheduler, const std::string& id,
                                std::chrono::seconds limit);

// The start of a command that runs on that node of the job, with a terminal. Nothing unless the
// launcher of this name is a scheduler's.
std::optional<std::string> terminal_on_node(std::string_view launcher, const std::string& job,
                                            const std::string& host);

// "JOB.STEP" of the step that the scheduler's launcher with this pid has started.
std::optional<std::string> step_of_launcher(const Scheduler& scheduler, int pid,
                                            std::chrono::seconds limit);

}  // namespace mpiwhy
