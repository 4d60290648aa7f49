// Source lines and variables in a report, `mpiwhy print`, and what a file that is sent may hold.
// tests/values compares each kind of value with GDB's.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "base/text.h"
#include "support/crash.h"
#include "support/marked_lines.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::size_t kLinesOnScreen = 30;

// "RANKS VALUE", or the reason in place of a value that is unknown.
Words printed(const std::string& expression, const Words& target) {
  Words values;
  const Json report = shell_report(Words{"print", expression} + target);
  for (const Json& each : report.at("values")) {
    const Json& value = each.at("value");
    values.push_back(
        each.at("ranks").dump() + " " +
        (value.is_null() ? "? " + each.at("reason").get<std::string>() : value.get<std::string>()));
  }
  return values;
}

std::string line_in_bad_lines(const std::string& name) {
  return marked_line("values/bad_lines.cpp", name);
}

struct BadLine {
  std::string mode;
  std::string says;
  std::string never_says = "is not quoted";
};

class BadLines : public testing::TestWithParam<BadLine> {};

TEST_P(BadLines, TheReportQuotesTheLineAndNamesTheExpression) {
  const Scratch scratch;
  const Crashed crashed = crash(scratch, {sample("bad_lines"), GetParam().mode});
  const std::string report = shell({crashed.core}).output;
  EXPECT_THAT(report, AllOf(HasSubstr(GetParam().says), Not(HasSubstr(GetParam().never_says))));
  EXPECT_THAT(report, ContainsRegex("\n  (bad_lines.cpp|sweeps.c):[0-9]+: "));
  EXPECT_LE(split(report, "\n").size(), kLinesOnScreen) << report;
}

INSTANTIATE_TEST_SUITE_P(
    Values, BadLines,
    testing::Values(
        BadLine{"chain",
                "sum += solver->weights[cell] * solver->mesh->volume[cell];\n  "
                "`solver->mesh->volume` is null\n"},
        BadLine{"guarded", ": 1.0) + mesh.volume[cell];\n  `mesh.volume` is null\n",
                "\n  `mesh.area` is null"},
        BadLine{"method", "`this` is null\n  in its caller, at " +
                              line_in_bad_lines("method call") + ", `solver->coarse` is null"},
        BadLine{"far",
                "`far` is 1099511627776, and `mesh.volume[far]` is the address that faulted"},
        BadLine{"wild", "`mesh.area` is 0x123456780000, where there is no memory"},
        BadLine{"at", "`cell + 1` is 3, and `solver->weights` has size 3"},
        BadLine{"divide",
                "the divisor, `(parts + 0L)`, is 0\n  there, `parts` is 0, `mesh.cells` is 4",
                "`share`"},
        BadLine{"member", "`solver->coarse` is null\n"},
        BadLine{"copy", "Fix: Find why `mesh.area` is null", "not seen"},
        BadLine{"library", "`result` is null"}),
    [](const auto& each) { return each.param.mode; });

TEST(Values, AFortranIndexIsShownBesideItsBounds) {
  const auto evidence = [](const std::string& mode) {
    return text_of(run_watched({}, open_mpi(1) + Words{sample("bad_arrays"), mode})
                       .report.at("findings")
                       .at(0));
  };
  EXPECT_THAT(evidence("bounds"), HasSubstr(marked_line("values/bad_arrays.f90", "bounds") +
                                            ": u(i) = i\n`i` is 11, and `u` has bounds 1:10"));
  EXPECT_THAT(evidence("second"), HasSubstr(": u(1) = u(2) + state%flux(1, i)\n`i` is 4, in "
                                            "dimension 2, and `state%flux` has bounds -1:2, 0:3"));
}

TEST(Values, AContainedProcedureSeesItsHostsVariables) {
  const Scratch scratch;
  write_file(
      scratch / "a.f90",
      "subroutine host(cells)\n  integer :: cells, parts\n  parts = cells - 3\n  call "
      "divide\ncontains\n"
      "  subroutine divide\n    cells = cells / parts\n  end\nend\nn = 3\ncall host(n)\nend\n");
  ASSERT_EQ(run({{"gfortran", "-g", "a.f90", "-o", "a"}, {}, scratch.path()}).status, 0);
  EXPECT_THAT(shell({crash(scratch, {scratch / "a"}).core}).output,
              HasSubstr("the divisor, `parts`, is 0\n  there, `cells` is 3"));
}

TEST(Values, PrintReadsExpressionsAndSaysWhyOneIsUnknown) {
  const Scratch scratch;
  const Words core = {crash(scratch, {sample("bad_lines"), "library"}).core};
  const std::map<std::string, std::string> expected = {
      {"sweeps_done", "42"},  // and not 5, which the library's own bytes still hold
      {"solver->password", "\"open sesame\""},
      {"solver->weights", "size 3: {0.5, 1.5, 2.5}"},
      {"solver->weights[1:3]", "{1.5, 2.5}"},
      {"solver->weights.size() * 2 - cell", "4"},
      {"solver->weights.back() > 2 && !solver->coarse", "true"},
      {"solver->shift", "1 + -2i"},
      {"*solver->mesh", "{cells = 4, volume = 0x0, area = 0x0}"},
      {"solver->coarse->cells", "? `solver->coarse` is null"},
      {"solver->weights[3]", "? the index 3 is out of bounds: `solver->weights` has size 3"},
      {"solver->mesh->count()",
       "? that would call `solver->mesh->count`, and mpiwhy runs no code in the program"},
      {"solver->nothing", "? the debug information gives `solver` no member `nothing`"},
      {"solver->levels.size()", "2"},
      {"solver->levels", "size 2: {...}"},
      {"-cell", "-2"},
      {"cell / 0", "? it divides by zero"},
      {"nothing", "? no variable `nothing` is in scope"}};
  for (const auto& [expression, value] : expected)
    EXPECT_THAT(printed(expression, core), ElementsAre("[] " + value)) << expression;
  for (const char* wrong : {"cell = 1", "cell++", "weights[", "(long)cell", ""}) {
    const Outcome outcome = shell(Words{"print", wrong} + core);
    EXPECT_EQ(outcome.status, 2) << wrong;
    EXPECT_THAT(outcome.errors, HasSubstr("cannot be printed: it ")) << wrong;
  }
  expect_fits_schema({shell_report(Words{"print", "solver->weights"} + core)});
}

TEST(Values, AStrippedProgramHasNone) {
  const Scratch scratch;
  const Words core = {
      crash(scratch, {sample("variants/stripped_pie_lazy/bad_pointer"), "null-read"}).core};
  EXPECT_THAT(printed("argc", core), ElementsAre(HasSubstr("build it with -g")));
}

TEST(Values, ASourceFileThatIsNewerThanTheProgramIsNotQuoted) {
  const Scratch scratch;
  write_file(scratch / "a.c",
             "struct b { int* cell; } b; struct a { struct b* next; } a = {&b};\nint main(void) { "
             "struct a* top = &a;\n  return *top->next->cell;\n}\n");
  ASSERT_EQ(run({{"gcc", "-g", "a.c", "-o", "a"}, {}, scratch.path()}).status, 0);
  const Words core = {crash(scratch, {scratch / "a"}).core};
  EXPECT_THAT(shell(core).output,
              HasSubstr("a.c:3: return *top->next->cell;\n  `top->next->cell` is null"));
  write_file(scratch / "a.c", "\n\nedited since\n");
  EXPECT_THAT(shell(core).output,
              AllOf(HasSubstr("a.c:3 is not quoted: that file is newer than the program"),
                    HasSubstr("in main(), `top->next->cell` is null"), Not(HasSubstr("edited"))));
}

TEST(Values, AFileHoldsThemOnlyOnRequestAndThenSaysSo) {
  const Scratch scratch;
  const Words core = {crash(scratch, {sample("bad_lines"), "chain"}).core};
  const Words outputs = {"--save", scratch / "saved", "--html", scratch / "page"};
  const auto both_files = [&] {
    return *read_whole_file(scratch / "saved") + *read_whole_file(scratch / "page");
  };
  for (const Words& view : {Words(), Words{"print", "solver->password"}}) {
    EXPECT_THAT(shell(view + core + outputs).output, HasSubstr("solver->"));
    EXPECT_THAT(both_files(), Not(ContainsRegex("sesame|weights|volume|holds.*values")));
  }
  EXPECT_THAT(printed("cell", {scratch / "saved"}),
              ElementsAre(HasSubstr("save it with --with-values")));

  shell(core + outputs + Words{"--with-values"});
  EXPECT_THAT(split(*read_whole_file(scratch / "saved"), "\n").front(),
              HasSubstr(R"("holds_values_and_source":true)"));
  EXPECT_THAT(*read_whole_file(scratch / "page"),
              AllOf(HasSubstr("values and source text"), HasSubstr("weights[cell]")));
  EXPECT_THAT(printed("cell", {scratch / "saved"}), ElementsAre("[] 2"));
  // Saving it again is a way to take them out.
  shell({scratch / "saved", "--save", scratch / "again"});
  EXPECT_THAT(*read_whole_file(scratch / "again"), Not(HasSubstr("weights")));
}

TEST(Values, RunShowsWhatDiffersAndSavesItOnlyOnRequest) {
  for (const bool keeps : {false, true}) {
    const Scratch folder;
    const Outcome outcome = run(
        watched(folder, keeps ? Words{"--with-values"} : Words(),
                launcher(keeps ? "openmpi" : "mpich") +
                    Words{"-n", "3", sample(keeps ? "uneven_steps.openmpi" : "uneven_steps.mpich"),
                          "1", "crash"}));
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr("`mesh->patch->halo` is null"),
                                      HasSubstr("`steps` is 7 on rank 1, and 8 on ranks 0,2"),
                                      Not(HasSubstr("`rank` is 1 on"))));
    const std::string saved = std::filesystem::directory_iterator(folder.path())->path();
    ASSERT_THAT(saved, testing::EndsWith(".snapshot"));
    EXPECT_EQ(read_whole_file(saved)->find("halo") != std::string::npos, keeps);
    if (keeps) {
      EXPECT_THAT(printed("steps", {saved}), ElementsAre("[1] 7", "[0,2] 8"));
    }
  }
}

TEST(Values, AHangListsWhatDiffers) {
  const WatchedRun hung =
      run_watched({"--hang-after", "1"},
                  launcher("openmpi") + Words{"-n", "4", sample("uneven_steps.openmpi"), "0"});
  EXPECT_THAT(text_of(hung.report.at("findings").at(0)),
              AllOf(HasSubstr(": MPI_Barrier(MPI_COMM_WORLD);"),
                    HasSubstr("`step` is 7 on rank 0, and 8 on ranks 1-3")));
}

TEST(Values, ANanIsPointedOutAndArraysAreComparedBeyondWhatIsShown) {
  const MpiJob job(launcher("openmpi") + Words{"-n", "3", sample("diverges.openmpi")}, 3);
  wait_until("the NaN to spread",
             [&] { return printed("residual", job.target()) == Words{"[0,1,2] nan"}; });
  const Outcome report = shell(job.target());
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.output, HasSubstr("`residual` is NaN on ranks 0-2"));
  EXPECT_THAT(shell(Words{"print", "field"} + job.target()).output,
              ContainsRegex("rank 1 +size 300: .*NaN at .250.\n  rank 0 +size 300: [^N]*\n  rank 2 "
                            "+size 300: [^N]*\nValues that look alike"));
  EXPECT_THAT(shell(Words{"print", "rank * 10"} + job.target()).output,
              HasSubstr("3 different numbers, from 0 (rank 0) to 20 (rank 2)"));
  EXPECT_THAT(printed("rank == 1", {job.take_cores()}), ElementsAre("[1] true", "[0,2] false"));
}

// The innermost frame's numbers are in vector registers, which each source gives in its own way.
TEST(Values, RunAndBothDebuggersReadVectorRegisters) {
  const Scratch scratch;
  write_file(
      scratch / "a.c",
      "__attribute__((noinline)) void set(double* cell, double level) {\n  *cell = level;\n}\n"
      "int main(int count, char** words) { set((double*)words[1], count * 2.5); }\n");
  ASSERT_EQ(run({{"gcc", "-g", "-O2", "a.c", "-o", "a"}, {}, scratch.path()}).status, 0);
  const Launch program{{scratch / "a"}};
  EXPECT_THAT(run_watched({}, program.command).report.dump(), HasSubstr("`level` is 2.5"));
  for (const auto live : {gdb_live, lldb_live})
    EXPECT_EQ(report_in(live(program, {"mpiwhy print level * 2 --json"}, {}))["values"][0]["value"],
              "5");
}

TEST(Values, MemoryThatOptimizedCodeKeepsInARegisterIsNotShownAsCurrent) {
  const Scratch scratch;
  write_file(scratch / "a.c",
             "int total = 1;\nint main(int count, char** words) {\n  volatile int* next = &count;\n"
             "  for (int left = count + 8; left >= -count; --left)\n    total += 100 / left;\n  "
             "return *next + !words;\n}\n");
  ASSERT_EQ(run({{"gcc", "-g", "-O2", "a.c", "-o", "a"}, {}, scratch.path()}).status, 0);
  const Words core = {crash(scratch, {scratch / "a"}).core};
  EXPECT_THAT(shell(core).output,
              AllOf(HasSubstr("the divisor, `left`, is 0"), Not(HasSubstr("`total` is"))));
  EXPECT_THAT(shell(Words{"print", "total"} + core).output,
              HasSubstr("may be newer in a register"));
}

TEST(Values, AClassMayBeDescribedOnlyByAnotherModule) {
  const Scratch scratch;
  const std::string classes =
      "struct Base { virtual ~Base(); int* cells = nullptr; };\nstruct Pair : Base { int first(); "
      "};\n";
  write_file(scratch / "pair.cpp", classes + "int Pair::first() { return cells[0]; }\n");
  write_file(scratch / "a.cpp",
             classes + "Base::~Base() {}\nint main() { return Pair().first(); }\n");
  ASSERT_EQ(
      run({{"sh", "-c",
            "clang++ -g -shared -fPIC pair.cpp -o pair.so && clang++ -g a.cpp $PWD/pair.so -o a"},
           {},
           scratch.path()})
          .status,
      0);
  EXPECT_THAT(shell({crash(scratch, {scratch / "a"}).core}).output, HasSubstr("`cells` is null"));
}

TEST(Values, DamagedDebugInformationCostsOnlyValues) {
  const Scratch scratch;
  std::filesystem::copy(sample("kinds"), scratch / "kinds");
  const Words core = {crash(scratch, {scratch / "kinds"}).core};
  const std::string sections = run({{"readelf", "--sections", "--wide", scratch / "kinds"}}).output;
  const auto fields = split(std::string_view(sections).substr(sections.find(".debug_info ")), " ");
  const std::uint64_t start = parse_number(fields.at(3), 16).value();
  const std::uint64_t size = parse_number(fields.at(4), 16).value();
  const std::string sound = *read_whole_file(scratch / "kinds");
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    std::string damaged = sound;
    for (int count = 0; count < 20; ++count)
      damaged.at(start + random() % size) = static_cast<char>(random());
    write_file(scratch / "kinds", damaged);
    EXPECT_THAT(causes_in(shell_report(core + Words{"--with-values"})),
                ElementsAre("null-dereference []"))
        << round;
  }
}

}  // namespace
}  // namespace mpiwhy::test
