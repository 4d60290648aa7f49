// Properties that hold for any job, tried on synthetic ones that a seed changes at random.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "diagnose/diagnose.h"
#include "job/local/collector.h"
#include "report/report.h"
#include "store/snapshot_file.h"
#include "synthetic_job.h"

namespace mpiwhy {
namespace {

constexpr unsigned kSeeds = 120;

Job random_job(std::mt19937& random) {
  const auto shapes = synthetic_shapes();
  Job job =
      synthetic_job(shapes[random() % shapes.size()], 4 + 2 * static_cast<int>(random() % 16));
  const auto text = [&] {
    std::string bytes(random() % 12, '\0');
    std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<char>(random()); });
    return bytes;
  };
  for (Snapshot& process : job.processes) {
    Thread& thread = process.threads[random() % process.threads.size()];
    switch (random() % 12) {
      case 0: thread.name = text(); break;
      case 1: thread.frames.edit().pop_back(); break;
      case 2: thread.frames.edit().front().function = text(); break;
      case 3:
        thread.frames.edit().front().pc = Address(std::uint64_t{random()} << (random() % 33));
        break;
      case 4: thread.moved = true; break;
      case 5: process.host.reset(); break;
      case 6: process.bases.back() = Address(std::uint64_t{random()} << 16U); break;
      default: break;
    }
  }
  return job;
}

std::string report_of(Job read) {
  // By design, only a report on the processes themselves says how to open one.
  for (Snapshot& process : read.processes) process.from_file = true;
  const Diagnosis job = diagnose(std::move(read));
  return render_json(job, false) + render_ranks(job, {}) + render_why(job, {});
}

TEST(Properties, ASnapshotComesBackAsItWasSaved) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    const Job job = random_job(random);
    const std::string saved = encode_job(job);
    const Job opened = decode_job(saved, "saved");
    ASSERT_EQ(encode_job(opened), saved) << "seed " << seed;
    ASSERT_EQ(report_of(opened), report_of(job)) << "seed " << seed;
  }
}

TEST(Properties, TheOrderAndGroupingOfTheNodesAnswersDoNotMatter) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    const Job job = random_job(random);
    const auto merged = [&](std::size_t nodes) {
      std::vector<Snapshot> processes = job.processes;
      if (nodes > 1) std::shuffle(processes.begin(), processes.end(), random);
      std::vector<Job> parts(nodes);
      for (Snapshot& process : processes)
        parts[random() % nodes].processes.push_back(std::move(process));
      Collector collector({});
      for (const Job& part : parts) collector.add_part(decode_job(encode_job(part), "node"));
      return report_of(collector.finish());
    };
    ASSERT_EQ(merged(2 + random() % 5), merged(1)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace mpiwhy
