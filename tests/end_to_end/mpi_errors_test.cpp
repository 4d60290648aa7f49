// mpi-error: the class, the call, its line and the argument at fault, on both MPI families.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/crash.h"
#include "support/marked_lines.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string line_in_c(const std::string& name) { return marked_line("mpi_errors.c", name); }

class MpiErrors : public testing::TestWithParam<std::string> {
 protected:
  static Words job(const std::string& program, const std::string& mode) {
    return launcher(GetParam()) + Words{"-n", "2", sample(program + "." + GetParam()), mode};
  }

  static std::string cause_of(const Words& line, const std::string& expected = "mpi-error [1]") {
    const auto [outcome, report] = run_watched({}, line);
    EXPECT_THAT(causes_in(report), ElementsAre(expected)) << outcome.both();
    return text_of(report.at("findings").at(0));
  }
  static std::string cause_of_mode(const std::string& mode) {
    return cause_of(job("mpi_errors", mode));
  }
};

TEST_P(MpiErrors, TheArgumentAtFaultIsNamedWithItsLine) {
  const std::vector<Words> cases = {
      {"overflow", "MPI_ERR_COUNT", "count is -2097967296, which is what 2197000000 becomes"},
      {"rank", "MPI_ERR_RANK", "dest is 2, but the last rank of MPI_COMM_WORLD is 1"},
      {"tag", "MPI_ERR_TAG", "MPI_Send(buf=0x"},
      {"root", "MPI_ERR_ROOT", "root is 2"},
      {"null-comm", "MPI_ERR_COMM", "MPI_Comm_size was given MPI_COMM_NULL"},
      {"op", "MPI_ERR_OP", "op is MPI_BAND, and datatype is MPI_DOUBLE"},
      {"uncommitted", "MPI_ERR_TYPE", "MPI_Type_commit"}};
  for (const Words& each : cases) {
    EXPECT_THAT(cause_of_mode(each[0]),
                AllOf(HasSubstr(each[1]), HasSubstr(each[2]), HasSubstr(line_in_c(each[0]))));
  }
}

TEST_P(MpiErrors, ASmallNegativeCountIsNoOverflow) {
  EXPECT_THAT(cause_of_mode("negative"),
              AllOf(HasSubstr("count is -2"), Not(HasSubstr("overflow"))));
}

TEST_P(MpiErrors, ATruncatedMessageHasItsSender) {
  const auto sizes = [](const std::string& sender, const std::string& receiver) {
    return HasSubstr(fmt::format("rank 0 sent 960 bytes at {}; rank 1 has room for 800 at {}",
                                 line_in_c(sender), line_in_c(receiver)));
  };
  EXPECT_THAT(cause_of_mode("truncated"), sizes("sender", "truncated"));
  EXPECT_THAT(cause_of_mode("wait"),
              AllOf(sizes("sender", "posted"), HasSubstr(line_in_c("wait"))));
  EXPECT_THAT(cause_of_mode("bcast"), sizes("bcast", "bcast"));
  EXPECT_THAT(cause_of_mode("gatherv"),
              AllOf(HasSubstr("rank 0 sent 960 bytes"), HasSubstr("rank 1 has room for 800")));
}

TEST_P(MpiErrors, TheSnapshotGivesTheSameReport) {
  const Scratch folder;
  const Json report = run_watched({"--record", "--save", folder / "saved", "--with-values"},
                                  job("mpi_errors", "truncated"))
                          .report;
  EXPECT_THAT(report.dump(), AllOf(HasSubstr("rank 0 sent 960 bytes"), Not(HasSubstr("mpiwhy::"))));
  EXPECT_EQ(shell_report({folder / "saved"})["findings"], report["findings"]);
  expect_fits_schema({report});
}

TEST_P(MpiErrors, ACallOutsideInitAndFinalize) {
  EXPECT_THAT(cause_of_mode("late"), AllOf(HasSubstr("MPI_Barrier was called after MPI_Finalize"),
                                           HasSubstr(line_in_c("late"))));
  const Json report = run_watched({}, job("mpi_errors", "early")).report;
  EXPECT_THAT(
      text_of(report.at("findings").at(0)),
      AllOf(HasSubstr("MPI_Comm_rank was called before MPI_Init"), HasSubstr(line_in_c("early"))));
}

TEST_P(MpiErrors, CommunicatorsThatRanOutAreCounted) {
  EXPECT_THAT(cause_of_mode("communicators"),
              AllOf(testing::ContainsRegex("holds [0-9]{4,} communicators"),
                    HasSubstr(line_in_c("communicators"))));
}

TEST(MpiErrorsOfMpich, AllCommunicatorsAreCountedWithOrWithoutTheRecorder) {
  for (const Words& options : {Words(), Words{"--record"}}) {
    const auto [outcome, report] = run_watched(
        options, launcher("mpich") + Words{"-n", "2", sample("mpi_errors.mpich"), "communicators"});
    // MPICH has 2,048 contexts, and uses two itself.
    EXPECT_THAT(text_of(report.at("findings").at(0)), HasSubstr("holds 2046 communicators"));
  }
}

TEST(MpiErrorsOfMpich, RequestsThatRanOutAreCounted) {
  const auto [outcome, report] =
      run_watched({}, launcher("mpich") + Words{"-n", "2", sample("mpi_errors.mpich"), "requests"});
  ASSERT_THAT(causes_in(report), ElementsAre("mpi-error [1]")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), testing::ContainsRegex("holds [0-9]{6} requests"));
}

TEST_P(MpiErrors, AFaultWithinTheCountIsAnOverrunBuffer) {
  EXPECT_THAT(
      cause_of(job("mpi_errors", "overrun"), "buffer-overrun [1]"),
      AllOf(HasSubstr("recvbuf"), HasSubstr("12288 bytes"), HasSubstr(line_in_c("overrun"))));
}

TEST_P(MpiErrors, AnErrorThatTheProgramHandlesIsNoFailure) {
  const auto [outcome, report] = run_watched({}, job("mpi_errors", "handled"));
  EXPECT_THAT(outcome.errors, HasSubstr("going on without it"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(report, nullptr);
}

TEST_P(MpiErrors, FromFortran) {
  const auto line = [](const std::string& name) { return marked_line("fortran_errors.f90", name); };
  EXPECT_THAT(cause_of(job("fortran_errors", "truncated")),
              HasSubstr(fmt::format("rank 0 sent 960 bytes at {}; rank 1 has room for 800 at {}",
                                    line("sender"), line("truncated"))));
  EXPECT_THAT(cause_of(job("fortran_errors", "rank")),
              AllOf(HasSubstr("dest is 9"), HasSubstr(line("rank"))));
}

// The debugger stops the process on its way out, with the error still on the stack.
TEST_P(MpiErrors, FromACoreAndInDebuggers) {
  const Scratch folder;
  const Launch alone{{sample("mpi_errors." + GetParam()), "alone"}, {}, folder.path()};
  const Words stop = {"set breakpoint pending on",
                      GetParam() == "mpich" ? "break exit" : "break ompi_rte_abort"};
  const Json live = report_in(gdb_live(alone, {"gcore " + folder / "core", "mpiwhy --json"}, stop));
  for (const Json& report : {live, shell_report({folder / "core"})}) {
    ASSERT_THAT(finding_names(report), ElementsAre("mpi-error cause"));
    EXPECT_THAT(
        text_of(report["findings"][0]),
        AllOf(HasSubstr("MPI_ERR_RANK"), HasSubstr("dest is 5"), HasSubstr(line_in_c("alone"))));
  }
}

INSTANTIATE_TEST_SUITE_P(Both, MpiErrors, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

TEST(MpiErrorsInPython, AnExceptionOfMpi4pyHasItsCallAndItsSender) {
  const Scratch folder;
  write_file(folder / "halo.py",
             "from mpi4py import MPI\nworld = MPI.COMM_WORLD\n"
             "if world.rank == 0: world.Send(bytearray(960), 1)\n"
             "else: world.Recv(bytearray(800), 0)\nworld.Barrier()\n");
  const auto [outcome, report] =
      run_watched({}, launcher("openmpi") +
                          Words{"-n", "2", "/usr/bin/python3", "-m", "mpi4py", folder / "halo.py"});
  ASSERT_THAT(causes_in(report), ElementsAre("mpi-error [1]")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("MPI_ERR_TRUNCATE"), HasSubstr("MPI_Recv"), HasSubstr("halo.py:4"),
                    HasSubstr("rank 0 sent 960 bytes")));
}

TEST(MpiErrorsOfTwoMpis, TheMixIsTheCause) {
  const auto [outcome, report] =
      run_watched({}, launcher("mpich") + Words{"-n", "1", "env", "LD_PRELOAD=libmpich.so.12",
                                                sample("mpi_errors.openmpi")});
  EXPECT_THAT(causes_in(report), ElementsAre("mpi-abi-mismatch [0]")) << outcome.both();
}

TEST(MpiErrorsOfTwoMpis, SoIsTheWrongLauncher) {
  const auto [outcome, report] =
      run_watched({}, launcher("mpich") + Words{"-n", "2", sample("mpi_errors.openmpi"), "alone"});
  EXPECT_EQ(report.at("findings").at(0)["id"], "launcher-mismatch") << outcome.both();
  EXPECT_EQ(report["findings"][0]["severity"], "cause");
}

TEST(MpiErrorsOfTwoMpis, OpenMpiUnderHydraIsFoundThoughItSucceeds) {
  const auto [outcome, report] = run_watched(
      {}, launcher("mpich") + Words{"-n", "2", sample("last_words.openmpi"), "nothing", "none"});
  EXPECT_EQ(report.at("findings").at(0)["id"], "launcher-mismatch") << outcome.both();
}

}  // namespace
}  // namespace mpiwhy::test
