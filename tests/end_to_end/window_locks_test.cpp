// Ranks that wait for a lock on an MPI window.
#include <gmock/gmock.h>

#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Words window_job(const std::string& mpi, const std::string& mode) {
  return launcher(mpi) + Words{"-n", "3", sample("windows." + mpi), mode, seed()};
}

TEST(WindowLocks, RunNamesTheRankThatKeptOne) {
  for (const char* mpi : {"openmpi", "mpich"}) {
    const auto [outcome, report] = run_watched({"--hang-after", "1"}, window_job(mpi, "kept"));
    ASSERT_TRUE(report.is_object()) << outcome.both();
    const int odd = std::stoi(outcome.output.substr(outcome.output.find("odd=") + 4));
    ASSERT_THAT(causes_in(report), ElementsAre(finding("mpi-deadlock", {odd}))) << mpi;
    EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("last in take_task()"));
  }
}

TEST(WindowLocks, WithoutRunTheCycleIsFoundButNotItsHolder) {
  MpiJob job(window_job("openmpi", "kept"), 3);
  job.settle();
  const Json report = report_checked_against_snapshot(job.target());
  ASSERT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1,2]"));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("MPI_Win_unlock"));
}

TEST(WindowLocks, ASlowHolderIsTheStragglerAndItsWaiterIsNot) {
  MpiJob job(window_job("openmpi", "sleeps"), 3);
  job.settle();
  const Json report = shell_report(job.target());
  ASSERT_THAT(finding_names(report), ElementsAre("straggler hazard"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({job.odd()}));
}

}  // namespace
}  // namespace mpiwhy::test
