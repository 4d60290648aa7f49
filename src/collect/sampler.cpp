#include "collect/sampler.h"

#include <sched.h>

#include <algorithm>

#include "base/deadline.h"
#include "target/live_process.h"

namespace mpiwhy {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kRankDeadline = std::chrono::seconds(15);
constexpr auto kPause = std::chrono::milliseconds(250);

std::vector<Known<Snapshot>> sample_once(const std::vector<int>& pids,
                                         const InspectOptions& options,
                                         std::shared_ptr<ImageStore>& images) {
  const auto results = run_with_deadline<Known<Snapshot>>(pids.size(), kRankDeadline, [&] {
    // A worker that was given up on may wake, and still uses the images that it has.
    if (images.use_count() > 1) images = std::make_shared<ImageStore>(images->empty_copy());
    return [pids, options, images = images](std::size_t index) {
      const auto hold = options.holds.find(pids[index]);
      const ThreadState* held = hold != options.holds.end() ? &hold->second.thread : nullptr;
      return try_inspect([&] { return sample_process(pids[index], held); }, *images, options);
    };
  });
  if (images.use_count() > 1) images = std::make_shared<ImageStore>(images->empty_copy());
  const Unknown late{fmt::format(
      "could not be read in {} seconds: its memory or its files may be on a file system that hangs",
      kRankDeadline.count())};
  std::vector<Known<Snapshot>> snapshots;
  snapshots.reserve(results.size());
  for (const auto& result : results) snapshots.push_back(result.value_or(late));
  return snapshots;
}

// Whether a further sample could still show something.
bool may_be_stuck(const Snapshot& process) {
  const auto is_blocked = [](const Thread& each) {
    return !each.moved && (each.mpi || (each.wait && each.wait->kind != Wait::Kind::kSystemCall));
  };
  return process.run_state != RunState::kFree ||
         std::any_of(process.threads.begin(), process.threads.end(), is_blocked);
}

}  // namespace

void use_all_processors() {
  cpu_set_t all;
  std::memset(&all, -1, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

Known<Snapshot> try_inspect(const std::function<std::unique_ptr<Target>()>& open,
                            ImageStore& images, const InspectOptions& options) {
  try {
    return inspect(*open(), images, options);
  } catch (const Error& error) {
    return Unknown{error.what()};
  } catch (const std::exception& error) {
    return Unknown{fmt::format("could not be read, and may be damaged ({})", error.what())};
  }
}

std::vector<Known<Snapshot>> sample_processes(const std::vector<int>& pids, int samples,
                                              const InspectOptions& options,
                                              std::shared_ptr<ImageStore>& images) {
  std::vector<Known<Snapshot>> results = sample_once(pids, options, images);
  const auto started = Clock::now();
  std::vector<int> watched;
  std::vector<Snapshot*> firsts;
  for (std::size_t index = 0; index < pids.size(); ++index) {
    if (!results[index]) continue;
    watched.push_back(pids[index]);
    firsts.push_back(&*results[index]);
  }
  InspectOptions light;
  light.fingerprints_only = true;
  light.holds = options.holds;
  for (int sample = 1; sample < samples && !firsts.empty(); ++sample) {
    const auto is_open = [](const Snapshot* each) { return may_be_stuck(*each); };
    if (sample > 1 && std::none_of(firsts.begin(), firsts.end(), is_open)) break;
    std::this_thread::sleep_until(std::max(started + sample * kPause, Clock::now() + kPause / 4));
    const std::chrono::duration<double> elapsed = Clock::now() - started;
    const auto later = sample_once(watched, light, images);
    for (std::size_t index = 0; index < firsts.size(); ++index) {
      firsts[index]->compare_with(later[index] ? *later[index] : Snapshot());
      firsts[index]->seconds_watched = elapsed.count();
      if (!later[index])
        firsts[index]->unread.push_back(
            {firsts[index]->source, "was read at first, but then " + later[index].reason()});
    }
  }
  return results;
}

}  // namespace mpiwhy
