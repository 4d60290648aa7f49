// Healthy jobs that get too few processors. Whether the other processors are idle depends on what
// else runs, so tests/unit/crowds_test.cpp has the cases that turn on that.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sched.h>

#include "base/file.h"
#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::string crowd_in(const Json& report, const Json& ranks) {
  EXPECT_THAT(causes_in(report), IsEmpty());
  for (const Json& each : report["findings"]) {
    if (each["id"] != "cpu-oversubscribed") continue;
    EXPECT_EQ(each["ranks"], ranks);
    return text_of(each);
  }
  return report["findings"].dump();
}

int usable_count() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  return CPU_COUNT(&allowed);
}

TEST(SlowJobs, RanksUnderOneTasksetAreFoundAndListed) {
  MPIWHY_NEEDS(usable_count() > 1, "there is only one processor");
  const Words start = launcher("openmpi");
  const std::string& processor = start.at(2);
  const MpiJob job(start + Words{"-n", "3", sample("crowded.openmpi"), "1"}, 3);
  const Json report = report_checked_against_snapshot(job.target());
  EXPECT_THAT(crowd_in(report, {0, 1, 2}),
              AllOf(HasSubstr("3 busy ranks share 1 processor"),
                    HasSubstr("may run only on processor " + processor),
                    HasSubstr("the launcher has that binding too"), HasSubstr("--bind-to core")));
  const Json resources = rank_in(report, 1)["resources"];
  EXPECT_EQ(resources["binding"], processor);
  EXPECT_LT(resources["cpu_percent"], 60);
  EXPECT_GT(resources["queued_percent"], 40);
  const std::string pages = read_whole_file(fmt::format("/proc/{}/statm", job.pid(1))).value();
  const auto resident = static_cast<double>(parse_number(split(pages, " ").at(1)).value() * 4096);
  EXPECT_NEAR(resources["resident_bytes"].get<double>(), resident, resident / 10);
  expect_fits_schema({report});
  const Outcome ranks = shell(Words{"ranks"} + job.target());
  EXPECT_EQ(ranks.status, 0);
  EXPECT_THAT(ranks.output,
              ContainsRegex("\n +2 +" + processor + " +1 +[0-9]+% +[0-9]+% +[0-9.]+ MiB\n"));
}

TEST(SlowJobs, ThreadsThatAreBoundToOneCoreGetTheLaunchersOption) {
  MPIWHY_NEEDS(usable_count() > 1, "there is only one processor");
  const MpiJob job({"mpirun.mpich", "-bind-to", "hwthread", "-n", "1", "env", "OMP_NUM_THREADS=4",
                    sample("crowded.mpich"), "4"},
                   1);
  EXPECT_THAT(crowd_in(shell_report(job.target()), Json::array({0})),
              AllOf(HasSubstr("4 busy threads share 1 processor"), HasSubstr("-bind-to core:4"),
                    HasSubstr("with OMP_NUM_THREADS=4"), HasSubstr("OMP_NUM_THREADS=1")));
}

TEST(SlowJobs, ThreadsThatFarOutnumberTheProcessorsAreFoundWithoutAnyBinding) {
  const MpiJob job(
      {"mpirun.mpich", "-n", "2", sample("crowded.mpich"), std::to_string(3 * usable_count())}, 2);
  EXPECT_THAT(crowd_in(shell_report(job.target()), {0, 1}),
              HasSubstr(fmt::format("{} busy threads share", 6 * usable_count())));
}

TEST(SlowJobs, RanksWithAProcessorEachAreNot) {
  MPIWHY_NEEDS(usable_count() > 1, "there is only one processor");
  const MpiJob job({"mpirun.mpich", "-n", "2", sample("crowded.mpich"), "1"}, 2);
  EXPECT_EQ(shell_report(job.target())["findings"], Json::array());
}

TEST(SlowJobs, NorIsAJobThatIsDeadlocked) {
  MpiJob job({"mpich", "collectives", "skip"});
  job.settle();
  EXPECT_THAT(finding_names(shell_report(job.target())),
              Not(Contains("cpu-oversubscribed hazard")));
}

}  // namespace
}  // namespace mpiwhy::test
