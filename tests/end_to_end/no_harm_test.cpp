// Slow is not hung, and no look at a job does it harm, whatever state its ranks are in.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <random>
#include <thread>

#include "base/error.h"
#include "support/crash.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uid_t kNobody = 65534;

void expect_right_result(MpiJob& job) {
  write_file(job.folder() / "stop", "");
  for (int rank = 0; rank < job.size(); ++rank) {
    job.launcher().wait_for(fmt::format("pid={} odd={} right=1", job.pid(rank), job.odd()));
  }
}

void expect_straggler(const Json& report, const MpiJob& job, const std::string& words) {
  SCOPED_TRACE(report["findings"].dump(2));
  ASSERT_THAT(finding_names(report), ElementsAre("straggler hazard"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({job.odd()}));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(words));
  EXPECT_EQ(rank_in(report, job.after_odd())["threads"][0]["mpi"]["call"], "MPI_Barrier");
}

void expect_no_cause(const JobPlan& plan, int looks) {
  MpiJob job(plan);
  for (int look = 0; look < looks; ++look) {
    const Outcome outcome = shell(job.target() + Words{"--json"});
    ASSERT_EQ(outcome.status, 0) << report_in(outcome)["findings"].dump(2);
    ASSERT_EQ(report_in(outcome)["ranks"].size(), 3);
  }
  expect_right_result(job);
}

class NoHarm : public testing::TestWithParam<std::string> {};

TEST_P(NoHarm, ASteadyJobGetsNoCauseIn100Looks) {
  expect_no_cause({GetParam(), "busy", "steady", 3}, 100);
}

// These looks mostly sleep between their samples, so two jobs are watched side by side.
TEST_P(NoHarm, AnImbalancedJobGetsNoCauseIn100Looks) {
  const JobPlan plan{GetParam(), "busy", "imbalanced", 3};
  auto second_job = std::async(std::launch::async, expect_no_cause, plan, 50);
  expect_no_cause(plan, 50);
  second_job.get();
}

TEST_P(NoHarm, AMovingJobIsSaidToMakeProgress) {
  const MpiJob job({GetParam(), "busy", "steady", 3});
  EXPECT_THAT(shell(job.target()).output, HasSubstr("Ranks 0-2 of 3 are making progress."));
}

// The others then all wait in MPI_Recv, and so does it: but its message has come.
TEST_P(NoHarm, ARankThatADebuggerHoldsIsOnlyAStraggler) {
  MpiJob job({GetParam(), "busy", "steady", 3});
  for (int round = 0; round < 4; ++round) {
    const auto debugger = round == 0 ? lldb_attached : gdb_attached;
    const Json report = report_in(debugger(job.pid(1), {"mpiwhy --json"}, {}));
    ASSERT_THAT(finding_names(report), ElementsAre("straggler hazard"))
        << report["findings"].dump(2);
    EXPECT_EQ(report["findings"][0]["ranks"], Json({1}));
  }
  expect_right_result(job);
}

TEST_P(NoHarm, KillingUs100TimesLeavesNoRankStopped) {
  MpiJob job({GetParam(), "busy", "steady", 3});
  const auto started = std::chrono::steady_clock::now();
  shell(job.target() + Words{"--samples", "1"});
  const auto one_look = std::chrono::steady_clock::now() - started;
  std::mt19937 random(job.pid(0));
  for (int round = 0; round < 100; ++round) {
    {
      const Program look({Words{mpiwhy_path()} + job.target()});
      std::this_thread::sleep_for(one_look * std::uniform_real_distribution<>()(random));
    }
    for (int rank = 0; rank < job.size(); ++rank) {
      const std::string status =
          read_whole_file(fmt::format("/proc/{}/status", job.pid(rank))).value();
      ASSERT_THAT(status, AllOf(HasSubstr("TracerPid:\t0\n"), testing::Not(HasSubstr("stop"))));
    }
  }
  expect_right_result(job);
}

TEST_P(NoHarm, ARankThatComputesOrSleepsIsAStragglerWithItsStack) {
  for (const char* mode : {"computes", "sleeps"}) {
    MpiJob job({GetParam(), "laggards", mode, 3, {}, "debug_fixed_now"});
    job.settle(job.odd());
    expect_straggler(shell_report(job.target()), job, mode);
    const Outcome outcome = shell(job.target());
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.output,
                AllOf(HasSubstr(fmt::format("wait in MPI_Barrier for rank {}.", job.odd())),
                      HasSubstr("main at laggards.c:")));
  }
}

TEST_P(NoHarm, ARankThatComputesInsideACallbackIsShownThere) {
  MpiJob job({GetParam(), "laggards", "reduces", 3, {}, "debug_fixed_now"});
  job.settle(job.odd());
  expect_straggler(shell_report(job.target()), job, "called back");
  EXPECT_THAT(shell(job.target()).output,
              AllOf(HasSubstr("merge at laggards.c:"), testing::Not(HasSubstr("has not moved"))));
}

TEST_P(NoHarm, ARankInUninterruptibleSleepIsReportedAsThat) {
  MpiJob job({GetParam(), "laggards", "uninterruptible", 3});
  job.settle();
  const Json report = shell_report(job.target());
  expect_straggler(report, job, "uninterruptible sleep");
  EXPECT_EQ(rank_in(report, job.odd())["state"], "uninterruptible");
  EXPECT_EQ(rank_in(report, job.odd())["pid"], job.pid(job.odd()));
  EXPECT_THAT(rank_in(report, job.odd())["threads"][0]["frames"].dump(), HasSubstr("/laggards."));
}

TEST_P(NoHarm, ATracedRankIsReportedAsThat) {
  MpiJob job({GetParam(), "laggards", "sleeps", 3});
  job.settle();
  Program debugger({gdb() + Words{"-p", std::to_string(job.pid(job.odd()))}});
  debugger.wait_for("(gdb)");
  const Json report = shell_report(job.target());
  expect_straggler(report, job, "traced by a debugger");
  EXPECT_THAT(report["unread"].dump(),
              HasSubstr(fmt::format("already traced by pid {}", debugger.pid())));
}

TEST_P(NoHarm, AZombieRankIsReportedAsThat) {
  MpiJob job({GetParam(), "laggards", "killed", 3, {"sh", "-c", R"("$@" & exec sleep 200)", "sh"}});
  job.settle();
  const Json report = shell_report(job.target());
  ASSERT_THAT(causes_in(report), ElementsAre(finding("rank-died", {job.odd()})));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("is a zombie, and was killed by SIGKILL"));
}

TEST_P(NoHarm, AStoppedRankStaysStopped) {
  MpiJob job({GetParam(), "laggards", "stopped", 3});
  job.settle();
  EXPECT_EQ(rank_in(shell_report(job.target()), job.odd())["state"], "stopped");
  wait_until("it to be stopped still", [&] { return state_of(job.pid(job.odd())) == 'T'; });
  kill(job.pid(job.odd()), SIGCONT);
  EXPECT_EQ(job.launcher().finish().status, 0);
}

// --address wants every thread's registers.
void look_at_all_threads(const Program& program) {
  shell({"alloc", "--address", "0x1000", "--samples", "1", "-p", std::to_string(program.pid())});
}

TEST(NoInterruption, ACallThatAStopWouldBreakOffGoesOn) {
  for (const char* mode : {"aio", "terminal", "io_uring"}) {
    Program program({{sample("interruptible"), mode}});
    if (program.wait_for("ready").find("lacks") != std::string::npos) continue;  // nor can a job
    wait_until("its call", [&] { return state_of(program.pid()) == 'S'; });
    look_at_all_threads(program);
    EXPECT_EQ(program.so_far().output, "ready\n") << mode;
    EXPECT_EQ(state_of(program.pid()), 'S') << mode;
  }
}

// Root may read anything, so there the test becomes someone else, with copies that they can run.
class OrdinaryUser {
 public:
  OrdinaryUser(const std::string& mpi, const std::string& sample_name, const std::string& mode) {
    Words rank = rank_command({mpi, sample_name, mode});
    run({{"cp", "-r", build_path("bin"), build_path("libexec"), rank.front(), copies_.path()}});
    run({{"chmod", "-R", "a+rX", copies_.path()}});
    rank.front() = copies_ / (sample_name + "." + mpi);
    job.emplace(launcher(mpi) + Words{"-n", "3"} + rank, 3, user_);
  }

  Json look() const {
    return report_in(
        run({Words{copies_ / "bin/mpiwhy", "--json"} + job->target(), {}, "/", false, user_}));
  }

  std::optional<MpiJob> job;

 private:
  Scratch copies_;
  std::optional<uid_t> user_ = geteuid() == 0 ? std::optional(kNobody) : std::nullopt;
};

TEST_P(NoHarm, ItAllWorksForAnOrdinaryUser) {
  OrdinaryUser user(GetParam(), "messages", "tags");
  user.job->settle();
  const Json report = user.look();
  EXPECT_THAT(causes_in(report),
              ElementsAre(finding("message-mismatch", {user.job->odd(), user.job->after_odd()})));
  EXPECT_THAT(report["unread"], IsEmpty());
}

TEST_P(NoHarm, ARankThatRefusesPtraceIsUnreadWithARemedyAndNotDead) {
  OrdinaryUser user(GetParam(), "laggards", "undumpable");
  const Json report = user.look();
  EXPECT_THAT(causes_in(report), IsEmpty());
  EXPECT_EQ(report["ranks"].size(), 2);
  EXPECT_EQ(report["unread"].at(0)["source"], fmt::format("rank {}", user.job->odd()));
  EXPECT_THAT(report["unread"][0]["reason"].dump(),
              testing::AnyOf(HasSubstr("CAP_SYS_PTRACE"), HasSubstr("ptrace_scope")));
}

INSTANTIATE_TEST_SUITE_P(Mpi, NoHarm, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace mpiwhy::test
