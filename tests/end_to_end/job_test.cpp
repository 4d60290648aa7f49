// Finding a job's ranks, and telling them from all else that has their variables.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Json once(int pid, const Words& options = {}) {
  return shell_report(Words{"-p", std::to_string(pid), "--samples", "1"} + options);
}

void expect_exactly_its_ranks(const Json& report, const MpiJob& job) {
  ASSERT_EQ(report["ranks"].size(), job.size()) << report["unread"];
  for (int rank = 0; rank < job.size(); ++rank) {
    EXPECT_EQ(report["ranks"][rank]["rank"], rank);
    EXPECT_EQ(report["ranks"][rank]["pid"], job.pid(rank));
  }
}

int parent_of(int pid) {
  const std::string stat = read_whole_file(fmt::format("/proc/{}/stat", pid)).value();
  return parse_int(split(std::string_view(stat).substr(stat.rfind(')')), " ").at(2)).value();
}

class Jobs : public testing::TestWithParam<std::string> {
 protected:
  JobPlan plan(const std::string& sample, const std::string& mode, int ranks = 3,
               const Words& wrapper = {}) const {
    return {GetParam(), sample, mode, ranks, wrapper};
  }
  const Words shell_wrapper_ = {"sh", "-c", R"("$@"; true)", "sh"};
};

TEST_P(Jobs, TwoOnOneNodeStayApart) {
  MpiJob first(plan("messages", "ring", 2));
  MpiJob second(plan("messages", "ring", 2));
  for (MpiJob* job : {&first, &second}) {
    expect_exactly_its_ranks(once(job->launcher().pid()), *job);
    expect_exactly_its_ranks(once(job->pid(1)), *job);
  }
  EXPECT_THAT(shell({"-p", std::to_string(getpid())}).errors, HasSubstr("has started 2 jobs"));

  first.settle();
  second.settle();
  const Json both = shell_report({first.take_cores(), second.take_cores()});
  EXPECT_THAT(causes_in(both), ElementsAre("mpi-deadlock [0,1]", "mpi-deadlock [0,1]"));
}

TEST_P(Jobs, WrappersAndChildrenAreNoRanks) {
  const std::string library = GetParam() == "openmpi" ? "libmpi.so.40" : "libmpich.so.12";
  for (const Words& before : {Words(), Words{"env", "LD_PRELOAD=" + library}}) {
    MpiJob job(plan("laggards", "forks", 3, before + shell_wrapper_));
    const int wrapper = parent_of(job.pid(0));
    expect_exactly_its_ranks(once(job.launcher().pid()), job);
    expect_exactly_its_ranks(once(wrapper), job);
    EXPECT_EQ(once(wrapper, {"--only"})["ranks"][0]["rank"], nullptr);
    EXPECT_EQ(once(job.pid(2), {"--only"})["ranks"][0]["rank"], 2);
  }
}

TEST_P(Jobs, ARankWithoutACoreIsUnreadAndNotDead) {
  MpiJob job(plan("collectives", "skip"));
  job.settle();
  const std::string cores = job.take_cores();
  std::filesystem::remove(fmt::format("{}/core.{}", cores, job.odd()));
  const Json report = shell_report({cores});
  EXPECT_EQ(report["findings"], Json::array());
  EXPECT_EQ(report["unread"].at(0)["source"], fmt::format("rank {}", job.odd()));
}

TEST_P(Jobs, CoresThatASignalMadeAreSamplesOfAHang) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch cores;
  // The wrappers stay, so that the launcher does not end the other ranks at the first death.
  const Words wrapper = {"sh", "-c", R"(ulimit -c unlimited; "$@"; exec sleep 60)", "sh"};
  MpiJob job(plan("messages", "ring", 3, in_own_folder(cores) + wrapper));
  job.settle();
  for (int rank = 0; rank < job.size(); ++rank) kill(job.pid(rank), SIGABRT);
  for (int rank = 0; rank < job.size(); ++rank)
    wait_until("a core", [&] { return state_of(job.pid(rank)) == '?'; });
  const Json report = shell_report({cores.path()});
  EXPECT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1,2]"));
  EXPECT_EQ(report["ranks"][0]["crash"], nullptr);
  EXPECT_EQ(report["ranks"][0]["threads"][0]["mpi"]["tag"], job.said(0, "tag"));
  // Each core has a folder of its own.
  const Outcome in_gdb = gdb_core(rank_command(plan("messages", "ring")).front(),
                                  core_in(cores / "1"), {"mpiwhy --json"});
  EXPECT_THAT(causes_in(report_in(in_gdb)), ElementsAre("mpi-deadlock [0,1,2]"));
}

TEST_P(Jobs, ARankLaunchedUnderADebuggerFindsTheOthers) {
  const Words ring = rank_command(plan("messages", "ring"));
  const Words debugger = gdb() + Words{"-batch",           "-ex",   "run",           "-ex",
                                       "mpiwhy ranks",     "-ex",   "mpiwhy --json", "-ex",
                                       "echo finished\\n", "--args"};
  MpiJob job(
      launcher(GetParam()) + Words{"-n", "1"} + debugger + ring + Words{":", "-n", "2"} + ring, 3);
  job.settle();
  kill(job.pid(0), SIGINT);
  const std::string printed = job.launcher().wait_for("finished");
  const Json report = report_in({0, printed});
  expect_exactly_its_ranks(report, job);
  EXPECT_EQ(report["ranks"][0]["state"], "held");
  EXPECT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1,2]"));
  EXPECT_THAT(printed,
              HasSubstr(fmt::format("To open rank 1 in a debugger: mpiwhy gdb -p {}", job.pid(1))));
}

TEST_P(Jobs, WithADebuggerForEachRankTheOthersAreNamedAsTraced) {
  const Words debugger =
      gdb() +
      Words{"-batch", "-ex", "run", "-ex", "mpiwhy --json", "-ex", "echo finished\\n", "--args"};
  MpiJob job(plan("messages", "ring", 2, debugger));
  kill(job.pid(0), SIGINT);
  const Json report = report_in({0, job.launcher().wait_for("finished")});
  expect_exactly_its_ranks(report, job);
  EXPECT_EQ(report["ranks"][1]["state"], "traced");
  EXPECT_THAT(report["unread"].dump(), AllOf(HasSubstr("rank 1"), HasSubstr("already traced")));
}

TEST_P(Jobs, ACrashInADebuggerSaysWhoWaitsForIt) {
  const Words rank = {sample("mpi_null." + GetParam())};
  const Words debugger =
      gdb() + Words{"-batch", "-ex", "run", "-ex", "shell sleep 1", "-ex", "mpiwhy", "--args"};
  const Outcome outcome = run(
      {launcher(GetParam()) + Words{"-n", "1"} + rank + Words{":", "-n", "1"} + debugger + rank});
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("[null-dereference]"),
                                    HasSubstr("Rank 0 waits in MPI_"), HasSubstr("for rank 1."),
                                    Not(HasSubstr("[rank-died]")), Not(HasSubstr("[straggler]"))));
}

TEST_P(Jobs, ARankThatHasNotStartedIsNotDead) {
  const Words ring = rank_command(plan("messages", "ring"));
  Program job({launcher(GetParam()) + Words{"-n", "1"} + ring +
               Words{":", "-n", "1", "sh", "-c", "sleep 50; true"}});
  Json report;
  wait_until("MPI_Init", [&] {
    report = shell_report({"-p", std::to_string(job.pid())});
    return report["findings"].size() == 1;
  });
  EXPECT_EQ(report["ranks"][0]["threads"][0]["mpi"]["call"], "MPI_Init_thread");
  EXPECT_THAT(finding_names(report), ElementsAre("straggler hazard"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({1}));
  kill(job.pid(), SIGTERM);
  job.finish();
}

TEST_P(Jobs, UnderSlurmAreFoundFromSrunAndFromARank) {
  MPIWHY_NEEDS(geteuid() == 0, "only root can start a Slurm of its own");
  const Words srun = {source_path("tests/under_slurm.sh"), "srun",
                      GetParam() == "openmpi" ? "--mpi=pmix" : "--mpi=pmi2", "-n", "3"};
  MpiJob job(srun + rank_command(plan("collectives", "skip")), 3);
  job.settle();
  for (const int pid : {job.launcher().pid(), job.pid(2)}) {
    const Json report = shell_report({"-p", std::to_string(pid)});
    expect_exactly_its_ranks(report, job);
    EXPECT_THAT(causes_in(report), ElementsAre(finding("collective-mismatch", {job.odd()})));
  }
}

INSTANTIATE_TEST_SUITE_P(Mpi, Jobs, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace mpiwhy::test
