// Gathers the processes that the user named into one job. A source that fails does not affect the
// others. Live processes are read in collector.cpp, and files in input_files.cpp.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/rank_set.h"
#include "job/local/job_finder.h"
#include "job/local/sampler.h"
#include "logs/read_log.h"
#include "snapshot/job.h"

namespace mpiwhy {

struct CollectOptions {
  std::string sysroot;
  std::vector<std::string> files;  // programs and libraries that are not where a core says
  std::optional<RankSet> ranks;
  std::optional<RankSet> known;  // ranks that another collector reads, and this one skips
  Progress progress;
  // A scheduler can run several nodes on one machine. If set, ranks of other nodes are skipped.
  std::optional<std::string> scheduler_node;
  int samples = kDefaultSamples;
  InspectOptions inspect;
  // The threads of ranks that the debugger keeps stopped besides its target, by pid.
  std::map<int, std::vector<ThreadState>> held_by_debugger;
};

class Collector {
 public:
  explicit Collector(CollectOptions options);

  // A core, a folder of cores, a log or a saved snapshot; - is standard input.
  void add_path(const std::string& path);
  // The whole job that this launcher or rank belongs to, or that process alone.
  void add_job(int pid);
  void add_process(int pid);
  // After add_job: reads the process itself if it is no rank, such as a rank's child. Otherwise
  // notes why it was left out.
  void add_named(int pid);
  // For a debugger: adds the other ranks of the process or core that it holds.
  void add_siblings_of_process(int pid);
  void add_siblings_of_core(const std::string& path);

  void add(const std::string& source, const OpenTarget& open);
  void note_unread(Unread unread);

  // Adds what another mpiwhy has read. Processes that are here already are skipped.
  void add_part(Job part);

  const CollectOptions& options() const { return options_; }
  std::vector<int> ranks_read() const;
  bool may_lack_other_nodes() const {
    return missing_rank_.has_value() || launcher_alone_.has_value();
  }
  // Call this after asking the other nodes. `is_whole` says that every node of the job was read
  // completely, so that a missing rank has ended.
  void classify_missing_ranks(bool is_whole);

  Job finish();
  // For one node's part of a job: nothing is said of the ranks that it lacks.
  Job finish_part();

 private:
  void add_saved(Job saved);
  void add_core(const std::string& path);
  void add_folder(const std::string& path);
  void add_ranks(FoundJob found, int named, std::optional<int> held);
  void settle_absent_ranks(std::vector<AbsentRank> absent, int named, bool all_have_started);
  void read_waiting_cores();
  void finish_tracking();
  void list_missing_ranks();
  void drop_debugger_options();
  void keep(const std::string& source, Known<Snapshot> snapshot);
  bool is_wanted(std::optional<int> rank) const;

  CollectOptions options_;
  Sampler sampler_;
  ProgressTracker tracker_;
  // The processes that `tracker_` follows while other nodes are read.
  std::vector<std::size_t> tracked_;
  std::optional<FoundJob::Named> named_;
  std::vector<std::string> waiting_cores_;  // read in parallel, by finish_part()
  ImageStore images_in_logs_;
  LogReader logs_;
  Job job_;
  std::set<std::string> seen_paths_;
  std::set<std::pair<std::string, std::string>> seen_unread_;
  std::set<std::tuple<std::string, std::string, int, std::optional<int>>> seen_processes_;
  std::optional<AbsentRank> missing_rank_;  // the fate of every rank that no node has listed
  int job_size_ = 0;
  std::optional<Unread> launcher_alone_;
  std::size_t filtered_out_ = 0;
};

}  // namespace mpiwhy
