// Reads live processes, several times over, to see which of their threads move.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/error.h"
#include "inspect/inspect.h"

namespace mpiwhy {

inline constexpr int kDefaultSamples = 4;

// How many of the things are read, and how many there are; 0 if that is unknown. It may be empty.
using Progress = std::function<void(std::string_view things, std::size_t done, std::size_t total)>;

// For an mpiwhy that a launcher has started, and bound to one core.
void use_all_processors();

// Turns whatever goes wrong with one source into a reason.
Known<Snapshot> try_inspect(const std::function<std::unique_ptr<Target>()>& open,
                            ImageStore& images, const InspectOptions& options);

// One result for each pid: its first sample, with the threads marked that later ones show to have
// moved. A process that blocks our reading costs only its own result; `images` is then replaced.
std::vector<Known<Snapshot>> sample_processes(const std::vector<int>& pids, int samples,
                                              const InspectOptions& options,
                                              std::shared_ptr<ImageStore>& images);

}  // namespace mpiwhy
