// Python frames against faulthandler's, the GIL, and mpi4py. scripts/matrix.sh adds every CPython.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/outside_truth.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string kDebians = "/usr/bin/python3";

Words interpreters() {
  Words all = {kDebians};
  for (const std::string& folder : from_matrix("python-")) all.push_back(folder + "/bin/python3");
  return all;
}

Words stacks_py(const std::string& python, const std::string& mode) {
  return {python, source_path("samples/languages/stacks.py"), mode};
}

// It has settled once its main thread sleeps and no thread moves.
Json settled_report(Program& program) {
  program.wait_for("ready=1");
  Json report;
  wait_until("Python to settle", [&] {
    report = shell_report({"-p", std::to_string(program.pid()), "--samples", "2"});
    const Json& threads = report["ranks"][0]["threads"];
    return std::none_of(threads.begin(), threads.end(),
                        [](const Json& each) { return each["moved"] == true; });
  });
  return report;
}

class Python : public testing::TestWithParam<std::string> {
 protected:
  static bool has_gil() { return !GetParam().ends_with("t/bin/python3"); }
};

TEST_P(Python, FramesAreFaulthandlersAndStandInTheirPlace) {
  Program program({stacks_py(GetParam(), "wait")});
  const Json report = settled_report(program);
  const Json& rank = report["ranks"][0];
  expect_fits_schema({report});
  kill(program.pid(), SIGUSR1);
  const PythonStacks truth = faulthandler_stacks(program.wait_for("in <module>"));
  // Without the GIL, faulthandler prints only one thread.
  const PythonStacks ours = python_stacks(rank);
  EXPECT_EQ(ours.size(), 2U);
  EXPECT_EQ(truth.size() == 2, has_gil() || truth == ours);
  EXPECT_TRUE(std::includes(ours.begin(), ours.end(), truth.begin(), truth.end()))
      << *truth.begin();
  EXPECT_THAT(rank.dump(), HasSubstr("größe"));

  // sorted() calls back, so its native frames lie between these two.
  std::string order;
  for (const Json& frame : rank["threads"][0]["frames"]) {
    if (frame["python"] == true) order += " " + frame["function"].get<std::string>();
    if (frame["function"] == "_PyEval_EvalFrameDefault") order += " |";
  }
  EXPECT_THAT(order, AllOf(HasSubstr("<lambda> | steps |"), testing::EndsWith("<module> |")));
}

TEST_P(Python, ACrashReportHasThePythonFrames) {
  const Scratch scratch;
  const Crashed crashed = crash(scratch, stacks_py(GetParam(), "crash"));
  const PythonStacks truth = faulthandler_stacks(crashed.output);
  const PythonStacks ours = python_stacks(shell_report({crashed.core})["ranks"][0]);
  ASSERT_THAT(truth, Not(IsEmpty()));
  EXPECT_TRUE(std::includes(ours.begin(), ours.end(), truth.begin(), truth.end()));
  EXPECT_THAT(shell({crashed.core}).output,
              AllOf(HasSubstr("under read_null() (stacks.py:"), HasSubstr("main at stacks.py:"),
                    Not(HasSubstr("PyEval"))));
}

TEST_P(Python, FramesGiveTheirSimpleVariables) {
  const Words command = {GetParam(), source_path("samples/values/simple_locals.py")};
  Program program({command});
  program.wait_for("ready=1");
  const std::map<std::string, Json> expected = {{"steps", "7"},
                                                {"label", "'größe'"},
                                                {"offset", "-1180591620717411303424"},
                                                {"scale", "2.0"},
                                                {"sizes", "[3, 1.5, 'a', (None, True)]"},
                                                {"sizes[-3]", "1.5"},
                                                {"len(sizes)", "4"},
                                                {"TOLERANCE", "1e-08"},
                                                {"later", nullptr}};
  for (const auto& [expression, value] : expected) {
    EXPECT_EQ(shell_report(
                  {"print", expression, "-p", std::to_string(program.pid())})["values"][0]["value"],
              value)
        << expression;
  }
  EXPECT_THAT(text_of(run_watched({}, command + Words{"crash"}).report.at("findings").at(0)),
              HasSubstr(": ctypes.string_at(parts * steps)\nthere, `parts` is 0, `steps` is 7"));
}

TEST_P(Python, TheGilIsInTheWaitForGraph) {
  if (!has_gil()) GTEST_SKIP() << "this build has no GIL";
  for (const std::string mode : {"gil", "deadlock"}) {
    Program program({stacks_py(GetParam(), mode)});
    const Json report = settled_report(program);
    const Json& rank = report["ranks"][0];
    EXPECT_EQ(rank["python"]["gil_holder"], program.pid());
    EXPECT_EQ(rank["threads"][1]["wait"]["kind"], "gil");
    EXPECT_EQ(rank["threads"][1]["wait"]["owner"], program.pid());
    EXPECT_EQ(causes_in(report), mode == "gil" ? Words() : Words{"thread-deadlock []"});
  }
}

TEST_P(Python, TheExitStatusOutlivesTheInterpreter) {
  for (const auto& [mode, status] : {std::pair{"raise", 1}, {"end", 0}}) {
    Program program({stacks_py(GetParam(), mode)});
    EXPECT_EQ(settled_report(program)["ranks"][0]["python"]["exit_status"], status);
  }
}

TEST_P(Python, TheExceptionIsReadWhileTheInterpreterIsWhole) {
  Program program({{GetParam(), "-c",
                    "import atexit, time\n"
                    "atexit.register(lambda: (print('ready=1', flush=True), time.sleep(99)))\n"
                    "raise KeyError('mesh')"}});
  EXPECT_EQ(settled_report(program)["ranks"][0]["python"]["exception"], "KeyError: mesh");
}

INSTANTIATE_TEST_SUITE_P(Every, Python, testing::ValuesIn(interpreters()));

TEST(PythonVersions, AnUnknownOneGivesNativeFramesAndAReason) {
  // The interpreter's own Py_Version is changed in a copy of it.
  std::string program = read_whole_file(kDebians).value();
  const std::string symbols =
      run({{"gdb", "-nx", "-batch", "-ex", "output/d &Py_Version", kDebians}}).output;
  constexpr std::uint64_t kLoadAddress = 0x400000;
  program.at(parse_number(symbols).value() - kLoadAddress + 2) = 99;
  const Scratch scratch;
  write_file(scratch / "python3", program);
  std::filesystem::permissions(scratch / "python3", std::filesystem::perms::owner_all);
  Program running({stacks_py(scratch / "python3", "wait"), {"PYTHONHOME=/usr"}});
  const Json report = settled_report(running);
  EXPECT_THAT(report["unread"].dump(), HasSubstr("it is CPython 3.99"));
  EXPECT_THAT(python_stacks(report["ranks"][0]), IsEmpty());
  EXPECT_THAT(report["ranks"][0]["threads"].dump(), HasSubstr("_PyEval_EvalFrameDefault"));
}

// As PyTorch's may. The split then falls among the environment's strings, or just below them.
TEST(PythonVersions, ALibraryThatMakesTheStackExecutableHidesNoRank) {
  const Scratch scratch;
  write_file(scratch / "empty.c", "");
  ASSERT_EQ(
      run({{"gcc", "-shared", "-zexecstack", scratch / "empty.c", "-o", scratch / "empty.so"}})
          .status,
      0);
  const std::string script =
      "import ctypes, sys, time; ctypes.CDLL(sys.argv[1]); print('ready', flush=True); "
      "time.sleep(99)";
  for (std::size_t padding = 0; padding < 4096; padding += 512) {
    Program program({{"setarch", "-R", kDebians, "-c", script, scratch / "empty.so",
                      std::string(4096 + padding, 'x')},
                     {"OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=1"}});
    program.wait_for("ready");
    EXPECT_EQ(
        shell_report({"-p", std::to_string(program.pid()), "--samples", "1"})["ranks"][0]["rank"],
        0);
  }
}

Words mpi4py_job(const std::string& mode) {
  return launcher("openmpi") +
         Words{"-n", "3", kDebians, source_path("samples/languages/mpi_job.py"), mode, seed()};
}

TEST(Mpi4py, CallsHaveTheirPeerTagAndPythonCaller) {
  for (const auto& [mode, call] :
       {std::pair{"recv", "MPI_Recv"}, {"send", "MPI_Send"}, {"wait", "MPI_Wait"}}) {
    MpiJob job(mpi4py_job(mode), 3);
    job.settle();
    const Json reported = rank_in(shell_report(job.target()), 1)["threads"][0]["mpi"];
    EXPECT_EQ(reported["call"], call);
    EXPECT_EQ(reported["peer"], 0);
    EXPECT_EQ(reported["tag"], job.said(1, "tag"));
    EXPECT_THAT(shell(Words{"ranks"} + job.target()).output,
                AllOf(HasSubstr("called by transfer() (mpi_job.py:"),
                      HasSubstr("[0-2] <module> at mpi_job.py")));
  }
}

TEST(Mpi4py, AnUncaughtExceptionIsWhyARankIsInFinalize) {
  for (const auto& [mode, mention] :
       {std::pair{"exception", "exiting with status 1"},
        {"exception-early", "raised ValueError: the mesh is empty"}}) {
    MpiJob job(mpi4py_job(mode), 3);
    job.settle();
    for (const Words& target : {job.target(), Words{job.take_cores()}}) {
      const Json report = shell_report(target);
      ASSERT_THAT(causes_in(report), ElementsAre("collective-mismatch [1]"));
      EXPECT_THAT(text_of(report["findings"][0]),
                  AllOf(HasSubstr("uncaught Python exception"), HasSubstr(mention),
                        HasSubstr("python -m mpi4py")));
    }
  }
}

TEST(Mpi4py, ACycleThroughTheGilAndMpiIsOneDeadlock) {
  MpiJob job(mpi4py_job("gil"), 3);
  wait_until("the second thread to want the GIL", [&] {
    return shell(Words{"threads", "--samples", "1"} + job.target())
               .output.find("waits for the GIL") != std::string::npos;
  });
  const Json report = shell_report(job.target());
  ASSERT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1]"));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("release the GIL"));
}

}  // namespace
}  // namespace mpiwhy::test
