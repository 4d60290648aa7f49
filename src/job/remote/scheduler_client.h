// What the files of the single schedulers share.
#pragma once

#include "job/remote/scheduler.h"

namespace mpiwhy {

// A job's number, then perhaps an index in brackets, then the rest: "4711[2].server".
struct JobId {
  std::string number;
  std::optional<std::string> index;  // empty for a whole array
  std::string rest;
};
std::optional<JobId> parse_job_id(std::string_view id);

bool is_digits(std::string_view text);

// PBS and Grid Engine both have a qstat, so a client is taken from the folder of a program that
// only its own scheduler has. Nothing if either is missing.
std::optional<std::string> program_beside(const std::string& marker, const std::string& name);

// Ours if the name is unknown here, so that no other user's process counts as a rank.
std::uint64_t uid_of_user(const std::string& name);

bool is_ours(const ScheduledJob& job);

// The variables whose names have one of the prefixes.
Environment variables_with(WordList prefixes, const Environment& environment);

// The first word of each line of the file that this variable names. Empty if there is no such file.
Words hosts_in_file(const Environment& environment, std::string_view name);

// The scheduler's own ways, then ssh. A job that is only on this node needs neither.
std::vector<Way> then_ssh(const ScheduledJob& job, std::vector<Way> ways);

JobNotReadable job_has_ended();
JobNotReadable job_is_not_running(std::string_view state);
JobNotReadable job_is_an_array(std::string_view one_task);

}  // namespace mpiwhy
