// Reads many processes at once: cores, or live ones, several times over, to see which threads move.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "base/error.h"
#include "inspect/inspect.h"
#include "job/local/progress_tracker.h"
#include "target/procfs.h"

namespace mpiwhy {

inline constexpr int kDefaultSamples = 4;

// How many of the things are read, and how many there are; 0 if that is unknown. It may be empty.
using Progress = std::function<void(std::string_view things, std::size_t done, std::size_t total)>;
using MapsByPid = std::map<int, std::shared_ptr<const procfs::RecentMaps>>;
using OpenTarget = std::function<std::unique_ptr<Target>()>;

// Whatever goes wrong with one source becomes the reason in its own result.
class Sampler {
 public:
  // `files` are programs and libraries that the user or the debugger has named.
  explicit Sampler(std::string sysroot = {}, std::vector<std::string> files = {},
                   Progress progress = {});

  // On the caller's own thread.
  Known<Snapshot> read(const OpenTarget& open, const InspectOptions& options);

  std::vector<Known<Snapshot>> read_cores(const std::vector<std::string>& paths,
                                          const InspectOptions& options);

  // For each pid its first sample, with what the later ones and the witnesses show of progress.
  std::vector<Known<Snapshot>> sample(const std::vector<int>& pids, int samples,
                                      const InspectOptions& options, const MapsByPid& maps = {},
                                      ProgressTracker* progress = nullptr);

  // One more, of processes that were sampled with this watch.
  void sample_again(const std::vector<Snapshot*>& firsts, const InspectOptions& options,
                    ProgressTracker& progress);

 private:
  std::shared_ptr<ImageStore> images_for(std::size_t slot);
  std::vector<Known<Snapshot>> read_all(std::vector<OpenTarget> sources, std::string_view what,
                                        std::chrono::seconds deadline,
                                        const InspectOptions& options);
  std::vector<Known<Snapshot>> sample_once(const std::vector<int>& pids,
                                           const InspectOptions& options,
                                           const MapsByPid& maps = {});
  void track(std::vector<Snapshot*> firsts, int samples, const InspectOptions& options,
             ProgressTracker& progress);

  std::string sysroot_;
  std::vector<std::string> files_;
  Progress progress_;
  std::vector<std::shared_ptr<ImageStore>> images_;  // one for each thread
};

}  // namespace mpiwhy
