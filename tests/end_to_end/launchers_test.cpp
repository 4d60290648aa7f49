// Ranks under Hydra's -pmi-port, and under test doubles of the launchers that Debian lacks.
#include <gmock/gmock.h>

#include <csignal>

#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;

constexpr const char* kRealHydra = "pmi_port";

Words launch_line(const std::string& kind, const std::string& name, const Words& options = {}) {
  Words hydra = launcher("mpich") + options + Words{"-pmi-port", "-n", "2"};
  if (kind == kRealHydra) return hydra;
  return hydra + Words{source_path("tests/doubles/launcher.sh"), kind, name, "2"};
}

MpiJob start_ring(const std::string& kind, const std::string& name, const Words& options = {}) {
  return {launch_line(kind, name, options) + Words{sample("messages.mpich"), "ring", seed()}, 2};
}

void expect_ranks_of(const MpiJob& job, const Json& report) {
  ASSERT_EQ(report.at("ranks").size(), 2U) << report["unread"];
  for (int rank = 0; rank < 2; ++rank) {
    EXPECT_EQ(rank_in(report, rank)["pid"], job.pid(rank));
    EXPECT_EQ(rank_in(report, rank)["size"], 2);
  }
  EXPECT_EQ(report["unread"], Json::array());
}

class EachLauncher : public testing::TestWithParam<std::string> {};

TEST_P(EachLauncher, ARankLeadsToItsOwnJobAloneAndRunKnowsItsRanks) {
  const std::string name = std::to_string(getpid());
  {
    const MpiJob first = start_ring(GetParam(), name + "1");
    const MpiJob second = start_ring(GetParam(), name + "2");
    expect_ranks_of(first, shell_report({"-p", std::to_string(first.pid(1)), "--samples", "1"}));
    expect_ranks_of(second, shell_report(second.target() + Words{"--samples", "1"}));
  }
  const WatchedRun crashed =
      run_watched({}, launch_line(GetParam(), name) + Words{sample("endings.mpich"), "null"});
  ASSERT_TRUE(crashed.report.is_object()) << crashed.outcome.both();
  EXPECT_THAT(causes_in(crashed.report), ElementsAre("null-dereference [1]"));
  EXPECT_EQ(rank_in(crashed.report, 1)["size"], 2);
  EXPECT_EQ(rank_in(crashed.report, 0)["threads"][0]["mpi"]["call"], "MPI_Barrier");
}

INSTANTIATE_TEST_SUITE_P(Launchers, EachLauncher,
                         testing::Values(kRealHydra, "pals", "flux", "jsrun", "mvapich"),
                         [](const auto& each) { return each.param; });

TEST(WithoutASize, ADeadlockIsFoundLiveAndInCoresAndThenARankThatDied) {
  MpiJob job = start_ring("pals", std::to_string(getpid()), {"-disable-auto-cleanup"});
  job.settle();
  const Words rank_0 = {"-p", std::to_string(job.pid(0))};
  EXPECT_THAT(causes_in(shell_report(rank_0)), ElementsAre("mpi-deadlock [0,1]"));
  const std::string cores = job.take_cores();
  kill(job.pid(1), SIGKILL);
  wait_until("its end", [&] { return state_of(job.pid(1)) == '?'; });
  EXPECT_THAT(causes_in(shell_report(job.target())), ElementsAre("rank-died [1]"));
  job.end();
  const Json report = report_checked_against_snapshot({cores});
  expect_ranks_of(job, report);
  EXPECT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1]"));
}

TEST(WithoutASize, AProgramWithoutMpiHasARankAndNoSize) {
  Program rank({{"sh", "-c", "echo ready; read line"},
                {"PALS_RANKID=3", "PALS_APID=" + std::to_string(getpid())}});
  rank.wait_for("ready");
  const Json report =
      report_checked_against_snapshot({"-p", std::to_string(rank.pid()), "--samples", "1"});
  EXPECT_EQ(rank_in(report, 3)["size"], nullptr);
  EXPECT_THAT(causes_in(report), testing::IsEmpty());
}

}  // namespace
}  // namespace mpiwhy::test
