// `mpiwhy run --heap` and --heap=guard: the lines that allocated, freed and touched.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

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
using testing::Le;
using testing::Not;

const Words kModes = {"--heap", "--heap=guard"};
const Words kPreloads = {"LD_PRELOAD=", "LD_PRELOAD=libjemalloc.so.2",
                         "LD_PRELOAD=libtcmalloc_minimal.so.4", "LD_PRELOAD=libmimalloc.so.2"};

std::string heap_library() { return build_path("lib/libmpiwhy-heap.so"); }

// A line of evidence that starts so, and names the marked line.
auto names(const std::string& start, const std::string& mark,
           const std::string& file = "blocks.c") {
  return ContainsRegex(fmt::format("{}[^\n]*\\({}\\)", start, marked_line("heap/" + file, mark)));
}

std::string followed_cause(const Words& options, const Words& line, const std::string& id) {
  const auto [outcome, report] = run_watched(options, line);
  EXPECT_THAT(finding_names(report), ElementsAre(id + " cause")) << line.back() << outcome.both();
  return text_of(report.at("findings").at(0));
}

TEST(FollowedHeap, AnOverrunHasItsLineAndItsDataUnderEveryAllocator) {
  for (const std::string& preload : kPreloads) {
    EXPECT_THAT(
        followed_cause({"--heap"}, {"env", preload, sample("blocks"), "overrun"}, "buffer-overrun"),
        AllOf(HasSubstr("wrote 32 bytes past the end of the block of 40000 bytes"),
              HasSubstr("doubles, such as 7500 and 7501.5"), names("allocated by malloc", "halo"),
              HasSubstr("mpiwhy run --heap=guard --watch-size 40000 -- env")))
        << preload;
  }
}

TEST(FollowedHeap, RedZonesShowWhatDoesNoHarmYet) {
  EXPECT_THAT(followed_cause({"--heap"}, {sample("blocks"), "one-byte"}, "buffer-overrun"),
              AllOf(HasSubstr("wrote 1 byte past the end of the block of 7 bytes"),
                    HasSubstr("a zero, as at the end of a string"), names("allocated", "copy")));
  EXPECT_THAT(followed_cause({"--heap"}, {sample("blocks"), "underrun"}, "buffer-overrun"),
              AllOf(HasSubstr("before the start"), names("allocated", "cells")));
}

TEST(FollowedHeap, ASecondRunIsAdvisedOnlyIfItCanSeeTheWrite) {
#ifdef __aarch64__
  const auto advice = AllOf(HasSubstr("-fsanitize=address"), Not(HasSubstr("--watch-size")));
#else
  const auto advice = HasSubstr("--heap=guard --watch-size");
#endif
  for (const char* bug : {"one-byte", "underrun"})
    EXPECT_THAT(followed_cause({"--heap"}, {sample("blocks"), bug}, "buffer-overrun"), advice);
}

TEST(FollowedHeap, AFreedBlockHasBothLines) {
  const auto both = [](const std::string& allocated, const std::string& freed) {
    return AllOf(names("it was allocated", allocated), names("it was freed", freed));
  };
  for (const std::string& mode : kModes) {
    const auto cause = [&](const std::string& bug, const std::string& id) {
      return followed_cause({mode}, {sample("blocks"), bug}, id);
    };
    EXPECT_THAT(cause("list", "use-after-free"), both("node", "free-node"));
    EXPECT_THAT(cause("large", "use-after-free"), both("field", "free-field"));
    EXPECT_THAT(cause("late-write", "use-after-free"), both("counts", "free-counts"));
    EXPECT_THAT(cause("twice", "double-free"),
                AllOf(both("block", "first"), names("again", "second")));
    EXPECT_THAT(followed_cause({mode}, {sample("objects"), "vector"}, "use-after-free"),
                AllOf(names("allocated by std::vector", "cells", "objects.cpp"),
                      names("freed by std::vector<...>::push_back", "grow", "objects.cpp"),
                      names("", "mass", "objects.cpp")));
  }
}

TEST(FollowedHeap, AFreeThatIsATailCallIsPlacedInTheFunctionThatJumped) {
  EXPECT_THAT(followed_cause({"--heap=guard"}, {sample("tail_call")}, "use-after-free"),
              AllOf(names("freed by the last call in release", "release", "tail_call.c"),
                    HasSubstr("Free the block in the call of release() at tail_call.c")));
}

TEST(FollowedHeap, AMistakeInALibrarysConstructorIsReported) {
  const Scratch folder;
  write_file(folder / "early.c",
             "#include <stdlib.h>\n"
             "__attribute__((constructor)) void set_up(void) { char* p = malloc(4); p[5] = 1; "
             "free(p); }\n");
  write_file(folder / "main.c", "void set_up(void);\nint main(void) { set_up(); }\n");
  const std::string build =
      "cc -g -w -shared -fPIC early.c -o libearly.so && cc main.c $PWD/libearly.so -o early";
  ASSERT_EQ(run({{"sh", "-c", build}, {}, folder.path()}).status, 0);
  EXPECT_THAT(followed_cause({"--heap"}, {folder / "early"}, "buffer-overrun"),
              HasSubstr("set_up() in libearly.so (early.c:2)"));
}

TEST(FollowedHeap, TheCommandForASecondRunEndsTheReport) {
  const Scratch scratch;
  EXPECT_THAT(
      shell({"run", "--save", scratch / "job.snapshot", "--", sample("blocks"), "overrun"}).errors,
      testing::EndsWith("\n  mpiwhy run --heap=guard -- " + sample("blocks") + " overrun\n"));
}

TEST(FollowedHeap, GuardStopsAtTheVeryAccess) {
  const auto cause = [](const std::string& bug, const std::string& id) {
    return followed_cause({"--heap=guard"}, {sample("blocks"), bug}, id);
  };
  const auto touches = [](const std::string& mark, const std::string& words) {
    return AllOf(HasSubstr(fmt::format("({}) {}", marked_line("heap/blocks.c", mark), words)),
                 Not(HasSubstr("mpiwhy run")));
  };
  EXPECT_THAT(cause("overrun", "buffer-overrun"), touches("fill", "wrote past the end"));
  EXPECT_THAT(cause("late-write", "use-after-free"), touches("count", "wrote to the freed block"));
  EXPECT_THAT(cause("list", "use-after-free"), touches("next", "read the freed block"));
}

TEST(FollowedHeap, AWatchpointSeesTheBytesThatShareItsPage) {
  const auto cause = [](const std::string& size, const std::string& bug) {
    return followed_cause({"--heap=guard", "--watch-size", size}, {sample("blocks"), bug},
                          "buffer-overrun");
  };
  const std::string text = cause("7", "one-byte");
  MPIWHY_NEEDS(text.find("something wrote") == std::string::npos,
               "the kernel gives no watchpoints");
  EXPECT_THAT(text, HasSubstr(marked_line("heap/blocks.c", "zero") + ") wrote past the end"));
  EXPECT_THAT(cause("40000", "underrun"),
              HasSubstr(marked_line("heap/blocks.c", "fill") + ") wrote before the start"));
  EXPECT_THAT(followed_cause({"--heap=guard"}, {sample("ghost_cells")}, "buffer-overrun"),
              HasSubstr(marked_line("heap/ghost_cells.f90", "ghost") + ") wrote before the start"));
}

TEST(FollowedHeap, AMismatchStaysOneAndHasBothLines) {
  for (const std::string& mode : kModes) {
    const auto [outcome, report] =
        run_watched({mode}, {"env", "LD_PRELOAD=libjemalloc.so.2", sample("deepbind"),
                             "plugin-frees", sample("libplugin.so")});
    EXPECT_THAT(finding_names(report), ElementsAre("allocator-mismatch cause")) << outcome.both();
    EXPECT_THAT(text_of(report.at("findings").at(0)),
                AllOf(ContainsRegex("memory from libjemalloc.* was freed by libc"),
                      ContainsRegex("it was allocated by malloc[^\n]*deepbind.c:[0-9]+"),
                      HasSubstr("free was")));
  }
}

TEST(FollowedHeap, EveryFunctionKeepsItsPromises) {
  for (const std::string& mode : kModes) {
    for (const std::string& preload : kPreloads) {
      const auto [outcome, report] = run_watched({mode}, {"env", preload, sample("interfaces")});
      EXPECT_EQ(outcome.both(), "right\n") << mode << preload;
      EXPECT_EQ(report, nullptr);
    }
  }
}

// The library is preloaded by hand, and its file is gone by the time that the core is read.
TEST(FollowedHeap, ItsRecordsAreReadFromACoreWithoutItsFile) {
  const Scratch scratch;
  std::filesystem::copy(heap_library(), scratch.path());
  const std::string core =
      crash(scratch, {sample("blocks"), "list"},
            {"LD_PRELOAD=" + scratch / "libmpiwhy-heap.so", "MPIWHY_HEAP=guard"})
          .core;
  const Json report = report_checked_against_snapshot({core});
  std::filesystem::remove(scratch / "libmpiwhy-heap.so");
  for (const Json& each : {report, shell_report({core})})
    EXPECT_THAT(text_of(each["findings"].at(0)),
                AllOf(names("allocated", "node"), names("freed", "free-node")));
}

TEST(FollowedHeap, AllocAnswersForAnAddressInAFewLines) {
  const Scratch scratch;
  const std::string program = sample("blocks");
  const std::string core = crash(scratch, {program, "list"}, {"LD_PRELOAD=" + heap_library()}).core;
  for (const Outcome& outcome : {gdb_core(program, core, {"mpiwhy alloc head"}),
                                 lldb_core(program, core, {"mpiwhy alloc head"})}) {
    const std::string answer = outcome.output.substr(outcome.output.rfind("Process "));
    EXPECT_THAT(answer,
                AllOf(HasSubstr("is a block that is already free"), names("allocated", "node"),
                      names("freed", "free-node"), Not(HasSubstr("Allocators loaded"))));
    EXPECT_THAT(std::count(answer.begin(), answer.end(), '\n'), Le(8)) << answer;
  }
  EXPECT_THAT(gdb_core(program, core, {"mpiwhy alloc --all head"}).output,
              HasSubstr("Allocators loaded"));
}

TEST(FollowedHeap, WrongOptionsAreNamed) {
  EXPECT_THAT(shell({"run", "--heap=all", "--", "true"}).errors,
              HasSubstr("write --heap or --heap=guard"));
  EXPECT_THAT(shell({"run", "--heap", "--watch-size", "8", "--", "true"}).errors,
              HasSubstr("goes with --heap=guard"));
  EXPECT_THAT(shell({"--heap", "core"}).errors, HasSubstr("--heap goes with 'mpiwhy run'"));
  EXPECT_EQ(shell({"run", "--heap", "true"}).status, 0);
}

class FollowedBuffers : public testing::TestWithParam<std::string> {
 protected:
  static WatchedRun run_mode(const std::string& mode, const std::string& option = "--heap") {
    return run_watched(
        {option}, launcher(GetParam()) + Words{"-n", "2", sample("buffers." + GetParam()), mode});
  }
  static std::string cause_of(const std::string& mode, const std::string& expected) {
    const auto [outcome, report] = run_mode(mode);
    EXPECT_THAT(causes_in(report), ElementsAre(expected)) << outcome.both();
    return text_of(report.at("findings").at(0));
  }
};

TEST_P(FollowedBuffers, ASmallBufferIsFoundAtTheCall) {
  EXPECT_THAT(cause_of("gather", "buffer-overrun [0]"),
              AllOf(names("MPI_Gather", "gather", "buffers.c"),
                    HasSubstr("the block of 16000 bytes"), names("allocated", "all", "buffers.c")));
  EXPECT_THAT(cause_of("stack", "buffer-overrun [1]"),
              AllOf(names("MPI_Recv", "stack", "buffers.c"), HasSubstr("'halo' of 128 bytes")));
}

TEST_P(FollowedBuffers, AVariableThatIsTooSmallIsReportedThoughTheJobEndsWell) {
  const auto [outcome, report] = run_mode("static");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(causes_in(report), ElementsAre("buffer-overrun [0,1]")) << outcome.both();
  EXPECT_THAT(text_of(report.at("findings").at(0)),
              AllOf(names("MPI_Reduce", "static", "buffers.c"), HasSubstr("'values' of 32 bytes")));
}

TEST_P(FollowedBuffers, ABufferMustOutliveItsRequest) {
  EXPECT_THAT(cause_of("freed", "use-after-free [1]"),
              AllOf(names("MPI_Irecv", "post", "buffers.c"),
                    names("before any wait", "early", "buffers.c")));
  EXPECT_THAT(cause_of("frame", "use-after-free [1]"),
              AllOf(names("MPI_Irecv", "frame", "buffers.c"),
                    HasSubstr("'value' of 4 bytes in post_from_frame()")));
}

TEST(FollowedRequests, OneThatWasGivenUpStillHasItsBuffer) {
  const Words line =
      launcher("openmpi") + Words{"--mca", "btl_vader_single_copy_mechanism", "none",    "-n",
                                  "2",     sample("buffers.openmpi"),         "given-up"};
  EXPECT_THAT(followed_cause({"--heap"}, line, "use-after-free"),
              AllOf(HasSubstr("the request is a receive from rank 0, tag 0"),
                    names("it was freed", "early", "buffers.c")));
}

TEST_P(FollowedBuffers, LookAlikesGetNoReport) {
  for (const std::string& option : kModes) {
    const auto [outcome, report] = run_mode("right", option);
    EXPECT_EQ(outcome.status, 0) << outcome.both();
    EXPECT_EQ(report, nullptr);
  }
}

INSTANTIATE_TEST_SUITE_P(Real, FollowedBuffers, testing::Values("openmpi", "mpich"),
                         [](const auto& info) { return info.param; });

// What the job prints between its two markers must not change.
void expect_same_results(const Words& command, const std::string& from, const std::string& until,
                         const std::string& preload) {
  const Words line = open_mpi(2) + Words{"-x", preload, "-x", "OMP_NUM_THREADS=1"} + command;
  const auto results = [&](const Words& options) {
    const auto [outcome, report] = run_watched(options, line);
    EXPECT_EQ(outcome.status, 0) << outcome.both();
    EXPECT_EQ(report, nullptr);
    const std::string text = outcome.both();
    return text.substr(text.find(from), text.find(until, text.find(from)) - text.find(from));
  };
  const std::string plain = results({});
  for (const std::string& mode : kModes) EXPECT_EQ(results({mode}), plain) << mode << preload;
}

TEST(FollowedApplications, LammpsGivesTheSameResults) {
  expect_same_results({"lmp", "-log", "none", "-var", "steps", "200", "-in",
                       source_path("samples/applications/melt.lammps")},
                      "Step", "Loop time", "LD_PRELOAD=libjemalloc.so.2");
}

TEST(FollowedApplications, GromacsGivesTheSameResults) {
  const Scratch scratch;
  ASSERT_EQ(run({{source_path("samples/applications/argon.sh")}, {}, scratch.path()}).status, 0);
  expect_same_results({"sh", "-c",
                       "gmx_mpi mdrun -s " + scratch / "argon.tpr" +
                           " -nsteps 100 -reprod -ntomp 1 -pin off 2>/dev/null && "
                           "if [ $OMPI_COMM_WORLD_RANK = 0 ]; then cat md.log; fi"},
                      "A V E R A G E S", "M E G A", "LD_PRELOAD=libtcmalloc_minimal.so.4");
}

TEST(FollowedApplications, PyTorchGivesTheSameResults) {
  expect_same_results({"/usr/bin/python3", source_path("samples/applications/train.py")}, "loss",
                      "done", "LD_PRELOAD=");
}

}  // namespace
}  // namespace mpiwhy::test
