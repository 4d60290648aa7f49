// The program's own failures: exceptions, failed checks, and instructions that the processor
// refuses.
#include <gmock/gmock.h>

#include "support/crash.h"
#include "support/machine.h"
#include "support/marked_lines.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Failure {
  std::string source;
  std::string mode;  // also marks its line
  std::string id;
  Words words;
};

void PrintTo(const Failure& failure, std::ostream* out) { *out << failure.mode; }

class ProgramErrors : public testing::TestWithParam<Failure> {};

TEST_P(ProgramErrors, FromACoreAndUnderRun) {
  const auto& [source, mode, id, words] = GetParam();
  const Scratch folder;
  const Words command = {sample(source.substr(0, source.find('.'))), mode};
  const std::string core = crash(folder, command).core;
  for (const Json& report :
       {report_checked_against_snapshot({core}), run_watched({}, command).report}) {
    ASSERT_THAT(finding_names(report), ElementsAre(id + " cause"));
    const std::string text = text_of(report["findings"][0]);
    EXPECT_THAT(text, HasSubstr(marked_line(source, mode)));
    for (const std::string& each : words) EXPECT_THAT(text, HasSubstr(each));
  }
  EXPECT_THAT(shell({core}).output, Not(HasSubstr("malloc")));
}

INSTANTIATE_TEST_SUITE_P(
    Each, ProgramErrors,
    testing::Values(
        Failure{"exceptions.cpp",
                "at",
                "uncaught-exception",
                {"std::out_of_range", "map::at", "thrown in"}},
        Failure{"exceptions.cpp",
                "own",
                "uncaught-exception",
                {"solver::Diverged", "cell 17 diverged"}},
        Failure{"exceptions.cpp", "text", "uncaught-exception", {"char const*", "bad input"}},
        Failure{"exceptions.cpp", "again", "uncaught-exception", {"no such mesh", "thrown again"}},
        Failure{"instructions.c", "assert", "program-error", {"zero > 0"}},
        Failure{"instructions.c",
                "divide",
                "arithmetic-error",
                {"integer was divided by zero", "idiv"}},
        Failure{"instructions.c",
                "quotient",
                "arithmetic-error",
                {"division overflowed", "divisor is -1"}},
        Failure{"instructions.c", "invalid", "arithmetic-error", {"was invalid"}},
        Failure{"instructions.c", "infinite", "arithmetic-error", {"number was divided by zero"}},
        Failure{"instructions.c", "overflow", "arithmetic-error", {"number overflowed"}},
        Failure{
            "instructions.c", "trap", "illegal-instruction", {kIsArm ? "brk" : "ud2", "a trap"}},
        Failure{"instructions.c",
                "xop",
                "illegal-instruction",
                {kIsArm ? "the instruction is" : "vprotd", kIsArm ? "needs SME" : "needs XOP"}}),
    [](const auto& each) { return each.param.mode; });

TEST(ProgramErrorsAlone, AnExceptionThatWasCaughtIsNotWhyItAborted) {
  const Scratch folder;
  const std::string core = crash(folder, {sample("exceptions"), "caught"}).core;
  EXPECT_THAT(finding_names(shell_report({core})), ElementsAre());
  EXPECT_THAT(shell({core}).output, HasSubstr(marked_line("exceptions.cpp", "caught")));
}

TEST(ProgramErrorsAlone, TerminateWithoutAnExceptionIsNoUncaughtOne) {
  const Json report = run_watched({}, {sample("exceptions"), "thread"}).report;
  ASSERT_THAT(finding_names(report), ElementsAre("program-error cause"));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("no exception in flight"));
}

TEST(ProgramErrorsAlone, OnlyALiveNodeProvesAMissingFeature) {
  const Scratch folder;
  const Words command = {sample("instructions"), "xop"};
  EXPECT_EQ(run_watched({}, command).report["findings"][0]["certainty"], "proved");
  EXPECT_EQ(shell_report({crash(folder, command).core})["findings"][0]["certainty"], "likely");
}

TEST(ProgramErrorsInFortran, TheRuntimesErrorIsAtTheUsersLine) {
  const std::vector<Words> cases = {{"bounds", "program-error [1]", "above upper bound of 120"},
                                    {"open", "program-error [1]", "restart.dat"},
                                    {"invalid", "arithmetic-error [1]", "was invalid"}};
  for (const Words& each : cases) {
    const auto [outcome, report] = run_watched(
        {}, launcher("openmpi") + Words{"-n", "2", sample("fortran_errors.openmpi"), each[0]});
    ASSERT_THAT(causes_in(report), ElementsAre(each[1])) << outcome.both();
    EXPECT_THAT(text_of(report["findings"][0]),
                AllOf(HasSubstr(each[2]), HasSubstr(marked_line("fortran_errors.f90", each[0]))));
  }
}

// gfortran's handler gets no siginfo, and raises the signal again.
TEST(ProgramErrorsInFortran, ACoreStillTellsWhichTrapFired) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch folder;
  run({launcher("openmpi") + Words{"-n", "2", sample("fortran_errors.openmpi"), "invalid"},
       {},
       folder.path(),
       true});
  EXPECT_THAT(
      text_of(shell_report({core_in(folder.path())}).at("findings").at(0)),
      AllOf(HasSubstr("was invalid"), HasSubstr(marked_line("fortran_errors.f90", "invalid"))));
}

TEST(UnderALibrary, ACrashShowsTheUsersFrameAndItsCall) {
  const Scratch folder;
  const std::string core = crash(folder, {sample("under_library"), "crash"}).core;
  const std::string line = marked_line("under_library.c", "call");
  EXPECT_THAT(text_of(shell_report({core})["findings"].at(0)),
              AllOf(HasSubstr("deep_write()"), HasSubstr(line)));
  EXPECT_THAT(shell({core}).output, HasSubstr("deep_write in libdeep.so\n  save_field at " + line));
}

TEST(UnderALibrary, ACallThatLeavesNoFrameIsNamed) {
  const Scratch folder;
  write_file(folder / "own.c",
             "#define _GNU_SOURCE\n#include <fenv.h>\n#include <math.h>\n"
             "int main(int count) { feenableexcept(FE_INVALID); return log(-count) > 0; }\n");
  ASSERT_EQ(run({{"cc", "-g", "own.c", "-o", "own", "-lm"}, {}, folder.path()}).status, 0);
  EXPECT_THAT(text_of(run_watched({}, {folder / "own"}).report.at("findings").at(0)),
              AllOf(HasSubstr("in libm.so.6"),
                    HasSubstr("inside log() called by main() in own (own.c:4)")));
}

TEST(UnderALibrary, OneThatIsInlinedFromHeadersIsSeenThrough) {
  const Scratch folder;
  write_file(folder / "own.cpp",
             "#include <cassert>\n#line 1 \"/usr/include/grid.h\"\n"
             "[[gnu::always_inline]] inline void check(int size) { assert(size > 9); }\n"
             "#line 7 \"own.cpp\"\nint main(int count, char**) { check(count); }\n");
  ASSERT_EQ(run({{"c++", "-g", "own.cpp", "-o", "own"}, {}, folder.path()}).status, 0);
  EXPECT_THAT(text_of(run_watched({}, {folder / "own"}).report.at("findings").at(0)),
              HasSubstr("(grid.h:1), called by main() in own (own.cpp:7)"));
}

TEST(UnderALibrary, AWaitForStandardInputShowsThemToo) {
  const Scratch folder;
  Program program({{sample("under_library"), "wait"}});
  program.wait_for("ready");
  wait_until("its read", [&] { return state_of(program.pid()) == 'S'; });
  const std::string pid = std::to_string(program.pid());
  gdb_attached(program.pid(), {"gcore " + folder / "core"});
  for (const Words& target : {Words{"-p", pid}, Words{folder / "core"}}) {
    EXPECT_THAT(shell(Words{"ranks"} + target).output,
                AllOf(HasSubstr("on standard input"), HasSubstr("deep_write()"),
                      HasSubstr("save_field at " + marked_line("under_library.c", "call"))));
  }
}

}  // namespace
}  // namespace mpiwhy::test
