// Which processes on this node a JobSelector means.
#pragma once

#include "job/local/process_table.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct RankSelection {
  std::vector<int> pids;    // one process of each selected job
  bool has_strays = false;  // See WireLine::kStrays.
};

// `roots` are the launcher's daemons, if the selector has an address.
RankSelection select_ranks(const ProcessTable& table, const JobSelector& selector,
                           const std::vector<int>& roots);

bool has_owner(int pid, const JobSelector& selector);

// Whether the environment has the selector's variables. False if it names none.
bool is_in_job(const Environment& environment, const JobSelector& selector);

// A job's id as a selector holds it: without PBS's server, and with Flux's first letter in ASCII.
std::string plain_job_id(std::string_view id);

}  // namespace mpiwhy
