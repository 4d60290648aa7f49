// Asks a batch scheduler where a job runs, and how to start a collector there. Each scheduler has a
// file of its own, and a place in the table in scheduler.cpp.
#pragma once

#include <functional>

#include "base/error.h"
#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct Scheduler;

struct JobQuery {
  std::string id;  // as the scheduler prints it, perhaps with a step or an array's index
  std::chrono::seconds limit;
  Environment environment;       // of a process of ours in that job, if one is known
  bool is_from_process = false;  // The id is then that of one job, and never of a whole array.
};

struct ScheduledJob {
  const Scheduler* scheduler = nullptr;
  std::string id;  // as the scheduler's commands take it
  JobSelector selector;
  Words nodes;
  std::vector<Words> components;  // the nodes of each, if the job is heterogeneous
  Environment environment;        // of a process of ours in the job on this node; empty if none
  std::chrono::seconds limit{0};  // for the scheduler's commands

  // Adds it once. Throws if it is no host's name.
  void add_node(std::string_view name);
};

// The commands that start a collector on these of a job's nodes.
using Way = std::function<std::vector<Route>(const Words& hosts)>;

// The scheduler knows the job, but it cannot be read as it was named. So no other is asked.
struct JobNotReadable : Error {
  using Error::Error;
};

struct Scheduler {
  std::string_view name;
  std::string_view tag;     // as in --job pbs:4711
  std::string_view client;  // the program that describes a job
  WordList site_variables;  // set in a login shell where it is the scheduler
  bool (*is_installed)();
  bool (*is_id)(std::string_view id);
  // The id of the job that a process with this environment is in.
  std::optional<std::string> (*job_in)(const Environment& environment);
  // Throws unless the job is running.
  ScheduledJob (*describe)(const JobQuery& query);
  // From the query's environment alone, for nodes that may not ask the scheduler. May be null.
  ScheduledJob (*describe_from_inside)(const JobQuery& query);
  std::vector<Way> (*ways)(const ScheduledJob& job);  // the best first; throws if there is none
  // The id of what the scheduler's own launcher with this pid has started. Null if it has none.
  std::optional<std::string> (*job_of_launcher)(int pid, std::chrono::seconds limit);
  std::string_view advice;  // if nodes were not reached; it reads on from "job 4711"
};

extern const Scheduler kSlurmScheduler;
extern const Scheduler kPbsScheduler;
extern const Scheduler kLsfScheduler;
extern const Scheduler kGridEngineScheduler;
extern const Scheduler kFluxScheduler;

// That of the innermost job that a process with this environment is in. Null if it is in none.
const Scheduler* scheduler_of(const Environment& environment);

// By the name in a launcher's row.
const Scheduler& scheduler_named(std::string_view name);

// Whether --job can take this.
bool is_job_id(std::string_view id);

// Both throw unless the job is running. The first asks the schedulers that are installed here.
ScheduledJob find_scheduled_job(std::string_view id, std::chrono::seconds limit);
ScheduledJob find_scheduled_job(const Scheduler& scheduler, const JobQuery& query);

// They refer to the job.
std::vector<Way> ways_onto(const ScheduledJob& job);

// The start of a command that runs on that node of the job, with a terminal. Nothing unless the
// launcher of this name is srun.
std::optional<std::string> terminal_on_node(std::string_view launcher, const std::string& job,
                                            const std::string& host);

}  // namespace mpiwhy
