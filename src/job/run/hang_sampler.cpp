#include "job/run/hang_sampler.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "job/local/process_table.h"

namespace mpiwhy {
namespace {

// A monitor wakes four times a second, so a sample may be that late.
constexpr Seconds kUsualLateness(0.3);

// Slurm and container engines may suspend a job by freezing its cgroup, of version 2 or 1.
bool is_frozen(int pid) {
  const std::string groups = procfs::read(pid, "cgroup").value_or("");
  const auto says = [](const std::string& path, std::string_view word) {
    return read_whole_file(path).value_or("").find(word) != std::string::npos;
  };
  const auto lines = split(groups, "\n");
  return std::any_of(lines.begin(), lines.end(), [&](std::string_view line) {
    const std::string_view group = line.substr(std::min(line.find('/'), line.size()));
    if (line.starts_with("0::"))
      return says(fmt::format("/sys/fs/cgroup{}/cgroup.events", group), "frozen 1");
    return line.find(":freezer:") != std::string_view::npos &&
           says(fmt::format("/sys/fs/cgroup/freezer{}/freezer.state", group), "FROZEN");
  });
}

// One rank that is stopped among running ones is a straggler. Ctrl-Z may stop just the launcher,
// and the ranks then come to wait for it, to take their output or to finish MPI_Init.
bool is_suspended(const std::vector<int>& pids) {
  if (pids.empty()) return false;
  const auto is_stopped = [](int pid) {
    return procfs::status_of(pid).state == 'T' || is_frozen(pid);
  };
  if (std::all_of(pids.begin(), pids.end(), is_stopped)) return true;
  std::set<int> seen;
  for (int pid = procfs::status_of(pids.front()).parent; pid > 1 && seen.insert(pid).second;
       pid = procfs::status_of(pid).parent) {
    const auto entry = procfs::status_of(pid).state == 'T' ? read_process(pid) : std::nullopt;
    if (entry && is_launcher(entry->program)) return true;
  }
  return false;
}

}  // namespace

NodeStatus HangSampler::sample(const std::vector<int>& pids) {
  const Clock::time_point start = Clock::now();
  const bool suspended = is_suspended(pids);
  InspectOptions light;
  light.fingerprints_only = true;
  std::vector<Snapshot> samples;
  for (Known<Snapshot>& each : sampler_.sample(pids, 1, light)) {
    if (each) samples.push_back(std::move(*each));
  }
  std::vector<Snapshot*> pointers;
  pointers.reserve(samples.size());
  for (Snapshot& each : samples) pointers.push_back(&each);
  tracker_.compare(pointers);

  // If more time has passed than should have, we were suspended ourselves.
  const Seconds passed = std::min<Seconds>(start - sampled_at_, period_ + kUsualLateness) +
                         std::min<Seconds>(Clock::now() - start, period_);
  sampled_at_ = Clock::now();
  const bool counts = !std::exchange(was_suspended_, suspended) && !suspended;
  NodeStatus status = clock_.add(samples, counts ? passed : Seconds(0));
  // If other nodes keep running, their statuses decide whether the job hangs.
  if (suspended) status = {Seconds(0), Seconds::max(), status.serial};
  return status;
}

}  // namespace mpiwhy
