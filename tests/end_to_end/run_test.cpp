// `mpiwhy run`: what it reports, and that the job cannot tell that it is there.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Run : public testing::TestWithParam<std::string> {
 protected:
  static Words job(const std::string& name, const Words& arguments = {},
                   const Words& wrapper = {}) {
    return launcher(GetParam()) + Words{"-n", "3"} + wrapper +
           Words{sample(name + "." + GetParam())} + arguments;
  }

  const Scratch folder_;
};

TEST_P(Run, ACrashIsReadWithItsSiblingsAndTheStatusIsTheJobsOwn) {
  const Words line = job("mpi_job", {}, {"env", "LD_PRELOAD=" + sample("libstandin.so")});
  const auto [outcome, report] = run_watched({}, line);
  EXPECT_EQ(outcome.status, run({line, watched(folder_, {}, {}).environment}).status);
  ASSERT_THAT(causes_in(report), ElementsAre("allocator-mismatch [1]")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), Not(HasSubstr("libmpiwhy")));
  EXPECT_EQ(rank_in(report, 1)["allocator"]["pointer"]["address"],
            truth_in(outcome.output, "pointer")->address);
  for (const int rank : {0, 2})
    EXPECT_EQ(rank_in(report, rank)["threads"][0]["mpi"]["call"], "MPI_Allreduce");
  expect_fits_schema({report});
}

TEST_P(Run, RanksThatCrashTogetherAreAllRead) {
  const auto [outcome, report] =
      run_watched({}, job("mpi_job", {"all"}, {"env", "LD_PRELOAD=" + sample("libstandin.so")}));
  EXPECT_THAT(causes_in(report), ElementsAre("allocator-mismatch [0,1,2]")) << outcome.both();
}

TEST_P(Run, TheTextGoesToStandardErrorAndTheSnapshotServesEveryView) {
  const Outcome outcome =
      run(watched(folder_, {"--save", "job.snapshot"}, job("endings", {"null"})));
  EXPECT_THAT(outcome.output, Not(HasSubstr("null-dereference")));
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("Rank 2 of 3"), HasSubstr("died of SIGSEGV"),
                                    HasSubstr("[null-dereference]"),
                                    HasSubstr("Ranks 0-1 wait in MPI_Barrier for rank 2")));
  EXPECT_THAT(shell({"ranks", folder_ / "job.snapshot"}).output,
              HasSubstr("[2] crashed with SIGSEGV"));
}

TEST_P(Run, AnAbortIsReportedWithItsCodeAndItsCaller) {
  const auto [outcome, report] =
      run_watched({"--save", folder_ / "saved"}, job("endings", {"abort"}));
  EXPECT_EQ(outcome.status, 42);
  ASSERT_THAT(causes_in(report), ElementsAre("rank-died [2]")) << outcome.both();
  const Json rank = rank_in(report, 2);
  EXPECT_EQ(rank["exit"]["code"], 42);
  EXPECT_EQ(rank["threads"][0]["mpi"]["call"], "MPI_Abort");
  EXPECT_THAT(shell({folder_ / "saved"}).output,
              HasSubstr("called MPI_Abort with code 42, under give_up()"));
  expect_fits_schema({report});
}

TEST_P(Run, TheRankThatDiedIsReportedWhateverRanksAreAskedFor) {
  const auto [outcome, report] = run_watched({"--ranks", "0"}, job("endings", {"null"}));
  EXPECT_THAT(causes_in(report), ElementsAre("null-dereference [2]")) << outcome.both();
  EXPECT_EQ(report["ranks"].size(), 2);
}

// There a thread's own number is not the one that we see.
TEST(RunInAContainer, AnAbortInAPidNamespaceHasItsThread) {
  const Words apart = {"unshare", "--map-current-user", "--pid", "--fork"};
  MPIWHY_NEEDS(run({apart + Words{"true"}}).status == 0, "user namespaces are not allowed");
  const auto [outcome, report] =
      run_watched({}, launcher("mpich") + Words{"-n", "1", "env", "UCX_TLS=self"} + apart +
                          Words{sample("endings.mpich"), "abort"});
  EXPECT_EQ(rank_in(report, 0)["threads"][0]["mpi"]["call"], "MPI_Abort") << outcome.both();
  EXPECT_THAT(text_of(report["findings"].at(0)), HasSubstr("give_up()"));
}

TEST_P(Run, AnExitWithoutFinalizeIsReported) {
  const auto [outcome, report] = run_watched({}, job("endings", {"exit"}));
  ASSERT_THAT(causes_in(report), ElementsAre("rank-died [2]")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("without calling MPI_Finalize"));
  EXPECT_EQ(rank_in(report, 2)["exit"]["code"], 7);
}

TEST_P(Run, AJobThatEndsWellGetsNoReport) {
  const auto [outcome, report] = run_watched({"--hang-after", "30"}, job("endings", {"none"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(report, nullptr);
  EXPECT_THAT(outcome.both(), Not(HasSubstr("mpiwhy:")));
}

TEST_P(Run, AnErrorStatusAfterFinalizeIsReported) {
  const auto [outcome, report] = run_watched({}, job("endings", {"status"}));
  EXPECT_EQ(outcome.status, 5);
  ASSERT_THAT(finding_names(report), ElementsAre("rank-died cause")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("after MPI_Finalize"));
}

// Only the first few are held, and the launcher may kill one while it is read.
TEST_P(Run, ManyRanksThatExitAlikeAreOneFinding) {
  const auto [outcome, report] = run_watched(
      {}, launcher(GetParam()) + Words{"-n", "8", sample("endings." + GetParam()), "status"});
  ASSERT_THAT(finding_names(report), ElementsAre("rank-died cause")) << outcome.both();
}

TEST_P(Run, ATimeLimitIsReportedBeforeItsSignalIsPassedOn) {
  MpiJob hung(
      watched(folder_, {"--json", "--output", folder_ / "report"}, job("messages", {"ring"}))
          .command,
      3);
  hung.settle();
  kill(hung.launcher().pid(), SIGTERM);
  const Outcome outcome = hung.launcher().finish();
  EXPECT_NE(outcome.status, 124);
  EXPECT_THAT(outcome.errors, HasSubstr("got SIGTERM"));
  EXPECT_THAT(causes_in(Json::parse(read_whole_file(folder_ / "report").value())),
              ElementsAre("mpi-deadlock [0,1,2]"));
}

TEST_P(Run, RanksThatGetSigtermThemselvesAreHeldForTheReport) {
  MpiJob hung(
      watched(folder_, {"--json", "--output", folder_ / "report"}, job("messages", {"ring"}))
          .command,
      3);
  hung.settle();
  for (int rank = 0; rank < 3; ++rank) kill(hung.pid(rank), SIGTERM);
  hung.launcher().finish();
  EXPECT_THAT(causes_in(Json::parse(read_whole_file(folder_ / "report").value())),
              ElementsAre("mpi-deadlock [0,1,2]"));
}

TEST_P(Run, ThreadsStartAtTheirOwnRoutinesNotAtOurs) {
  const auto [outcome, report] =
      run_watched({"--hang-after", "1"}, job("locks", {"opposite-order", "1"}));
  Words starts;
  for (const Json& rank : report.at("ranks")) {
    for (const Json& thread : rank.at("threads")) starts.push_back(thread.at("start").dump());
  }
  EXPECT_THAT(starts, testing::Contains(HasSubstr("locks.")));
  EXPECT_THAT(starts, testing::Each(testing::Not(HasSubstr("libmpiwhy"))));
}

TEST_P(Run, ADebuggerCanStillAttach) {
  MpiJob hung(watched(folder_, {}, job("messages", {"ring"})).command, 3);
  hung.settle();
  EXPECT_THAT(causes_in(report_in(gdb_attached(hung.pid(1), {"mpiwhy --json"}))),
              ElementsAre("mpi-deadlock [0,1,2]"));
}

TEST_P(Run, AJobThatMakesProgressIsNotEnded) {
  // In the second, the others wait 1.5 s at a time for one rank.
  for (const auto& [mode, limit] : {std::pair("steady", 1), std::pair("imbalanced", 3)}) {
    MpiJob busy(
        watched(folder_, {"--hang-after", std::to_string(limit)}, job("busy", {mode})).command, 3);
    sleep(limit + 2);
    write_file(busy.folder() / "stop", "");
    const Outcome outcome = busy.launcher().finish();
    EXPECT_EQ(outcome.status, 0) << outcome.both();
    EXPECT_THAT(outcome.output, HasSubstr("right=1"));
  }
}

TEST_P(Run, RecordAddsTheRecorderEvenBehindAScriptsOwnPreload) {
  const auto [outcome, report] = run_watched(
      {"--record", "--hang-after", "1"},
      job("collectives", {"skip"}, {"sh", "-c", R"(LD_PRELOAD=libm.so.6 exec "$@")", "sh"}));
  ASSERT_TRUE(report.is_object()) << outcome.both();
  EXPECT_TRUE(rank_in(report, 0)["threads"][0]["mpi"]["round"].is_number());
}

INSTANTIATE_TEST_SUITE_P(Both, Run, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

TEST(RunUnseen, InputOutputAndStatusPassThrough) {
  const Scratch folder;
  Program program(watched(folder, {}, {"sh", "-c", "cat; echo trouble >&2; exit 9"}));
  program.type("some input\n");
  const Outcome outcome = program.finish();
  EXPECT_EQ(outcome.output, "some input\n");
  EXPECT_EQ(outcome.errors, "trouble\n");
  EXPECT_EQ(outcome.status, 9);
  EXPECT_EQ(run(watched(folder, {}, {"sh", "-c", "kill -USR2 $$"})).status, 128 + SIGUSR2);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(RunUnseen, TheJobHasTheSameDescriptorsAndSignalMasks) {
  const Scratch folder;
  const Words ignoring = {"sh", "-c", R"(trap '' HUP TERM CHLD; exec "$@")", "sh"};
  const Words looks = {"sh", "-c",
                       "ls /proc/self/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"};
  EXPECT_EQ(run(watched(folder, {}, looks, ignoring)).both(), run({ignoring + looks}).both());
}

TEST(RunUnseen, ASignalArrivesOnceWhetherItIsSentToUsOrToTheGroup) {
  const Scratch folder;
  // Each line is one write. The wait wakes often: Python defers a handler until a call returns.
  Program program(watched(folder, {},
                          {"/usr/bin/python3", "-c",
                           "import os, select, signal\n"
                           "for each in signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2: "
                           "signal.signal(each, lambda n, _: os.write(1, b'got %d\\n' % n))\n"
                           "os.write(1, b'ready\\n')\n"
                           "while not select.select([0], [], [], 0.05)[0]: pass"}));
  program.wait_for("ready");
  kill(-program.pid(), SIGINT);
  program.wait_for("got 2");
  kill(program.pid(), SIGUSR1);
  program.wait_for("got 10");
  kill(program.pid(), SIGUSR2);
  program.wait_for("got 12");
  EXPECT_EQ(program.finish().both(), "ready\ngot 2\ngot 10\ngot 12\n");
}

TEST(RunUnseen, AProgramThatHandlesItsOwnFaultsSeesNoDifference) {
  const Outcome plain = run({{sample("own_handlers")}});
  ASSERT_THAT(plain.output, HasSubstr("kept=12345"));
  const auto [outcome, report] = run_watched({}, {sample("own_handlers")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.both(), plain.both());
}

TEST(RunUnseen, TheCoreIsTheSameAsWithout) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch folder;
  Launch launch = watched(folder, {}, {sample("bad_pointer"), "unmapped"});
  launch.dump_core = true;
  const Outcome outcome = run(launch);
  const Json crash = shell_report({core_in(folder.path())})["ranks"][0]["crash"];
  EXPECT_EQ(crash["address"], truth_in(outcome.output, "address")->address);
  EXPECT_EQ(crash["caught"], false);
}

TEST(RunUnseen, TheJobOutlivesAFaultInMpiwhy) {
  const Scratch folder;
  Program program(watched(
      folder, {},
      {"sh", "-c",
       "echo ready; read line; echo went on; " + sample("bad_pointer") + " null-read; exit 4"}));
  program.wait_for("ready");
  std::vector<std::string_view> children;
  std::string list;
  wait_until("its helpers", [&] {
    list = read_whole_file(fmt::format("/proc/{0}/task/{0}/children", program.pid())).value_or("");
    children = split(list, " ");
    return children.size() == 3;
  });
  kill(parse_int(children.back()).value(), SIGKILL);
  program.wait_for("the job goes on");
  const Outcome outcome = program.finish();
  EXPECT_THAT(outcome.output, HasSubstr("went on"));
  EXPECT_EQ(outcome.status, 4);
}

TEST(RunUnseen, TheJobIsStillWatchedWhenTheFrontIsKilled) {
  const Scratch folder;
  Program program(watched(folder, {"--output", "report"},
                          {"sh", "-c",
                           "echo ready; until test -e go; do sleep 0.05; done; exec " +
                               sample("bad_pointer") + " null-read"}));
  program.wait_for("ready");
  wait_until("its helpers", [&] {
    return split(read_whole_file(fmt::format("/proc/{0}/task/{0}/children", program.pid()))
                     .value_or(""),
                 " ")
               .size() == 3;
  });
  kill(program.pid(), SIGKILL);
  write_file(folder / "go", "");
  wait_until("the report", [&] { return read_whole_file(folder / "report").has_value(); });
  EXPECT_THAT(*read_whole_file(folder / "report"), HasSubstr("null-dereference"));
}

TEST(RunUnseen, ACommandThatCrashesInAScriptThatSucceedsIsNoFailure) {
  const auto [outcome, report] =
      run_watched({}, {"sh", "-c", sample("bad_pointer") + " null-read; true"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(report, nullptr);
}

TEST(RunInPython, AFaultUnderFaulthandlerHasItsPythonFrames) {
  const char* script =
      "from mpi4py import MPI\nimport ctypes\ndef peek(): ctypes.string_at(8)\n"
      "if MPI.COMM_WORLD.rank == 1: peek()\nMPI.COMM_WORLD.Barrier()";
  const auto [outcome, report] =
      run_watched({}, launcher("openmpi") +
                          Words{"-n", "2", "/usr/bin/python3", "-X", "faulthandler", "-c", script});
  ASSERT_THAT(causes_in(report), ElementsAre("null-dereference [1]")) << outcome.both();
  EXPECT_THAT(rank_in(report, 1)["threads"].dump(), HasSubstr("\"peek\""));
  EXPECT_THAT(outcome.errors, HasSubstr("Fatal Python error"));
}

TEST(RunUsage, MistakesAreNamedBeforeTheJobStarts) {
  const auto errors_of = [](const Words& words) {
    const Outcome outcome = shell(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_EQ(outcome.output, "");
    return outcome.errors;
  };
  EXPECT_THAT(errors_of({"run"}), HasSubstr("mpiwhy run -- mpirun"));
  EXPECT_THAT(errors_of({"run", "--hang-after", "0", "--", "echo", "ran"}), HasSubstr("above 0"));
  EXPECT_THAT(errors_of({"run", "--save", "/nonexistent/x", "--", "echo", "ran"}),
              HasSubstr("cannot be written"));
  EXPECT_THAT(errors_of({"--hang-after", "5", "core"}), HasSubstr("goes with 'mpiwhy run'"));
  const Scratch folder;
  EXPECT_THAT(run({{"sh", "-c", mpiwhy_path() + " run no-such-launcher -n 2; echo status $?"},
                   {},
                   folder.path()})
                  .both(),
              AllOf(HasSubstr("cannot start no-such-launcher"), HasSubstr("status 127")));
}

}  // namespace
}  // namespace mpiwhy::test
