// A running MPI job of one of the samples in samples/hang, and what its ranks said of themselves.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/fronts.h"
#include "support/paths.h"

namespace mpiwhy::test {

// What the samples print for a value that does not apply, and for a wildcard.
inline constexpr int kNone = -9;
inline constexpr int kWildcard = -1;

struct JobPlan {
  std::string mpi;  // "openmpi" or "mpich"
  std::string sample;
  std::string mode;
  int ranks = 4;
  Words wrapper;  // goes in front of each rank's command
  std::string variant = "stripped_pie_lazy";
};

// Drawn once for each test process. MPIWHY_TEST_SEED repeats a run.
std::string seed();

// The sample's command for one rank.
Words rank_command(const JobPlan& plan);
Words launcher(const std::string& mpi);

class MpiJob {
 public:
  // Both wait until every rank has said that it is ready.
  explicit MpiJob(const JobPlan& plan);
  MpiJob(const Words& command, int ranks, std::optional<uid_t> user = {});
  MpiJob(const MpiJob&) = delete;
  MpiJob& operator=(const MpiJob&) = delete;
  ~MpiJob() { end(); }

  Program& launcher() { return *launcher_; }
  const Scratch& folder() const { return folder_; }
  int size() const { return size_; }
  int said(int rank, const std::string& name) const { return said_.at(rank).at(name); }
  int pid(int rank) const { return said(rank, "pid"); }
  int odd() const { return said(0, "odd"); }
  int after_odd() const { return (odd() + 1) % size_; }
  Words target() const { return {"-p", std::to_string(launcher_->pid())}; }

  // Waits until the ranks have got into their last calls. `busy` never does.
  void settle(std::optional<int> busy = {});

  // Has GDB write the cores of the ranks that exist into a new folder, as core.RANK.
  std::string take_cores() const;

  // Frees the processor that hung ranks spin on. The folder and what the ranks said remain.
  void end();

 private:
  Scratch folder_;
  int size_;
  std::optional<Program> launcher_;
  std::map<int, std::map<std::string, int>> said_;
};

// The letter that /proc gives, or '?' if the process is gone.
char state_of(int pid);

// The entry of ranks[] for this rank; throws if there is none.
Json rank_in(const Json& report, int rank);

// The findings whose severity is "cause", as "ID RANKS".
Words causes_in(const Json& report);
std::string finding(const std::string& id, std::vector<int> ranks);

// As the JSON gives a peer or a tag that a sample printed.
Json as_reported(int value);

}  // namespace mpiwhy::test
