// Real MPI jobs and real signal handlers: the original fault, the rank, and ranks reported once.
#include <gmock/gmock.h>

#include <csignal>

#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Words mpich(int ranks) { return {"mpirun.mpich", "-n", std::to_string(ranks)}; }

// Open MPI's own handler runs in the one, and UCX's in the other.
class Launchers : public testing::TestWithParam<std::string> {
 protected:
  Outcome launch(int ranks, const Words& command) const {
    const Words launcher = GetParam() == "openmpi" ? open_mpi(ranks) : mpich(ranks);
    return run({launcher + in_own_folder(scratch_) + command, {}, scratch_.path(), true});
  }

  Scratch scratch_;
};

TEST_P(Launchers, TheOriginalFaultOutlivesTheHandler) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Outcome job = launch(2, {sample("mpi_null." + GetParam())});
  ASSERT_THAT(job.both(),
              HasSubstr(GetParam() == "openmpi" ? "Process received signal" : "Caught signal 11"));

  const Json report = shell_report({scratch_.path()});
  ASSERT_THAT(finding_names(report), ElementsAre("null-dereference cause"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({1}));
  const Json& rank = report["ranks"].at(0);
  EXPECT_EQ(rank["rank"], 1);
  EXPECT_EQ(rank["size"], 2);
  EXPECT_THAT(host_name(), testing::StartsWith(rank["host"].get<std::string>()));
  EXPECT_EQ(rank["crash"]["signal"], "SIGSEGV");
  EXPECT_EQ(rank["crash"]["address"], truth_in(job.both(), "address").value().address);
  EXPECT_EQ(rank["crash"]["access"], "write");
  EXPECT_EQ(rank["crash"]["caught"], true);
  EXPECT_EQ(rank["crash"]["frame"]["function"], "set_boundary");
  EXPECT_THAT(shell({scratch_.path()}).output, HasSubstr("No allocator is at fault"));
}

TEST_P(Launchers, AMismatchInOneRankOfFour) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Outcome job =
      launch(4, {"env", "LD_PRELOAD=" + sample("libstandin.so"), sample("mpi_job." + GetParam())});
  const Json report = shell_report({scratch_.path()});
  ASSERT_THAT(finding_names(report), ElementsAre("allocator-mismatch cause"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({1}));
  EXPECT_EQ(report["findings"][0]["certainty"], "proved");
  const Json& allocator = report["ranks"].at(0)["allocator"];
  EXPECT_EQ(allocator["pointer"]["address"], truth_in(job.both(), "pointer").value().address);
  EXPECT_EQ(allocator["providers"]["free"], sample("libstandin.so"));
}

INSTANTIATE_TEST_SUITE_P(Mpi, Launchers, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

TEST(ManyCores, RanksThatDiedTheSameWayAreReportedOnce) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch scratch;
  // The shell outlives each crash, so that the launcher does not cut the others' cores short.
  const std::string script =
      R"(case $OMPI_COMM_WORLD_RANK in 2) "$0" null-read;; *) "$1" small;; esac; true)";
  run({open_mpi(4) + in_own_folder(scratch) +
           Words{"sh", "-c", script, sample("bad_pointer"), sample("double_free")},
       {},
       scratch.path(),
       true});

  const Json report = shell_report({scratch.path()});
  ASSERT_THAT(finding_names(report), ElementsAre("double-free cause", "null-dereference cause"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({0, 1, 3}));
  EXPECT_EQ(report["findings"][1]["ranks"], Json({2}));
  ASSERT_EQ(report["ranks"].size(), 4);
  for (int rank = 0; rank < 4; ++rank) EXPECT_EQ(report["ranks"][rank]["rank"], rank);
  EXPECT_THAT(shell({scratch.path()}).output,
              testing::StartsWith("Ranks 0-1,3 of 4 died of SIGABRT"));
  EXPECT_THAT(finding_names(shell_report({scratch.path(), "--ranks", "2"})),
              ElementsAre("null-dereference cause"));
}

TEST(Faulthandler, TheFaultIsUnderItsLiveFrame) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch scratch;
  const Crashed crashed = crash(scratch, {"/usr/bin/python3", "-X", "faulthandler", "-c",
                                          "import ctypes; ctypes.memset(0x7000dead000, 0, 1)"});
  ASSERT_THAT(crashed.output, HasSubstr("Fatal Python error"));
  const Json report = shell_report({crashed.core});
  EXPECT_THAT(finding_names(report), ElementsAre("bad-address cause"));
  const Json& fault = report["ranks"][0]["crash"];
  EXPECT_EQ(fault["address"], "0x7000dead000");
  EXPECT_EQ(fault["access"], "write");
  EXPECT_THAT(fault["frame"]["module"].dump(), HasSubstr("libc.so.6"));
  EXPECT_THAT(shell({crashed.core}).output, HasSubstr("this is the original fault"));
}

TEST(Faulthandler, AnAbortInFreeIsUnderItToo) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch scratch;
  const Crashed crashed = crash(scratch, {"/usr/bin/python3", "-X", "faulthandler", "-c", R"(
import ctypes
c = ctypes.CDLL(None)
c.malloc.restype = ctypes.c_void_p
block = ctypes.c_void_p(c.malloc(700))
print("pointer=%#x owner=none" % block.value, flush=True)
c.free(block)
c.free(block))"});
  const Json report = shell_report({crashed.core});
  EXPECT_THAT(finding_names(report), ElementsAre("double-free cause"));
  EXPECT_EQ(report["ranks"][0]["allocator"]["pointer"]["address"],
            truth_in(crashed.output, "pointer").value().address);
  EXPECT_THAT(report["ranks"][0]["crash"]["abort_message"].dump(), HasSubstr("double free"));
}

TEST(Gdb, TheSecondStopAfterAHandlerShowsTheSameFault) {
  const Outcome outcome =
      gdb_live({{sample("wrong_mpi")}, {"LD_PRELOAD=libmpi.so.40"}}, {"continue", "mpiwhy --json"});
  const Json fault = report_in(outcome)["ranks"][0]["crash"];
  EXPECT_EQ(fault["caught"], true);
  EXPECT_THAT(fault["address"].dump(), testing::StartsWith("\"0x44000"));
}

// With no handler, with UCX's, which returns, and with Python's, which does not.
class SentSignal : public testing::TestWithParam<Launch> {};

TEST_P(SentSignal, IsNoCrash) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch scratch;
  Program program({GetParam().command, GetParam().environment, scratch.path(), true});
  program.wait_for("ready");
  kill(program.pid(), SIGSEGV);
  ASSERT_EQ(program.finish().status, 128 + SIGSEGV);

  const Outcome outcome = shell({core_in(scratch.path()), "--json"});
  EXPECT_EQ(outcome.status, 0);
  const Json rank = report_in(outcome)["ranks"][0];
  EXPECT_EQ(rank["crash"], nullptr);
  EXPECT_EQ(rank["sent_signal"]["signal"], "SIGSEGV");
  EXPECT_THAT(shell({core_in(scratch.path())}).output, Not(HasSubstr("Cause")));
}

INSTANTIATE_TEST_SUITE_P(Handlers, SentSignal,
                         testing::Values(Launch{{sample("healthy")}},
                                         Launch{{sample("healthy")}, {"LD_PRELOAD=libucs.so.0"}},
                                         Launch{{"/usr/bin/python3", "-X", "faulthandler", "-c",
                                                 "print('ready', flush=True); input()"}}));

}  // namespace
}  // namespace mpiwhy::test
