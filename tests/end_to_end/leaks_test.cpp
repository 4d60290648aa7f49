// `mpiwhy heap`, and memory-leak: in a live job, in its cores, and at a limit.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/crash.h"
#include "support/marked_lines.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Words leaking_job(const std::string& mpi, const Words& wrapper, const Words& arguments) {
  return launcher(mpi) + Words{"-n", "2"} + wrapper + Words{sample("leaks." + mpi)} + arguments;
}

Words within_limit() { return {"sh", "-c", "ulimit -v 600000 && exec \"$@\"", "sh"}; }

Words followed() { return {"env", "LD_PRELOAD=" + build_path("lib/libmpiwhy-heap.so")}; }

std::string leaking_line() { return marked_line("heap/leaks.c", "leak"); }

TEST(Leaks, TheRankThatGrowsIsNamedInALiveJob) {
  MpiJob job(leaking_job("openmpi", {}, {"lost", "slowly"}), 2);
  const Json report = report_checked_against_snapshot(job.target());
  ASSERT_THAT(finding_names(report), ElementsAre("memory-leak hazard"));
  const Json& leak = report["findings"][0];
  EXPECT_EQ(leak["ranks"], Json({1}));
  EXPECT_EQ(leak["certainty"], "likely");
  EXPECT_THAT(
      text_of(leak),
      AllOf(HasSubstr("its memory grew"), ContainsRegex("have about 19[56]\\.. KiB each"),
            HasSubstr("nothing points to"), HasSubstr("mpiwhy run --heap -- mpirun.openmpi ")));
}

TEST(Leaks, BlocksThatAreKeptAreNotCalledLost) {
  MpiJob job(leaking_job("mpich", {}, {"kept", "slowly"}), 2);
  const Json report = shell_report(job.target());
  ASSERT_THAT(finding_names(report), ElementsAre("memory-leak hazard"));
  EXPECT_EQ(report["findings"][0]["certainty"], "possible");
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("no lost blocks were found"));
}

// With random addresses, the number of blocks that stray words point into differs from run to run.
TEST(Leaks, TheHeapViewPutsTheOddRankFirstEverywhere) {
  MpiJob job(leaking_job("openmpi", Words{"setarch", "-R"} + followed(), {"lost", "slowly"}), 2);
  const auto shows_it =
      AllOf(ContainsRegex("RANK +ALLOCATOR +IN USE +HELD[^\n]*\n1 +libc.so.6"),
            ContainsRegex("MiB +[0-9]+ +[0-9]+ +leaks.openmpi\n"),
            ContainsRegex("malloc.., called by take.. in leaks.openmpi ." + leaking_line()),
            HasSubstr("[memory-leak]"));
  // These come first: the more it has leaked, the more stray words point into a block by chance.
  const std::string cores = job.take_cores();
  EXPECT_THAT(shell(Words{"heap"} + job.target()).output, shows_it);
  EXPECT_THAT(gdb_attached(job.pid(0), {"mpiwhy heap"}).output, shows_it);
  EXPECT_THAT(lldb_attached(job.pid(0), {"mpiwhy heap"}).output, shows_it);
  job.end();
  EXPECT_THAT(shell({"heap", cores}).output, shows_it);

  const Json report = shell_report({"heap", cores});
  expect_fits_schema({report});
  const Json heap = rank_in(report, 1)["heap"];
  const Json& site = heap["sites"].at(0);
  EXPECT_EQ(site["bytes"], 200000 * site["blocks"].get<int>());
  EXPECT_GE(site["unreachable"], site["blocks"].get<int>() - 2);
  EXPECT_GE(heap["allocators"].at(0)["held"], site["bytes"]);
}

TEST(Leaks, EachAllocatorGivesItsOwnFigures) {
  constexpr int kLeakedWhenReady = 100 * 200000;
  for (const std::string library : {"libc.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"}) {
    MpiJob job(leaking_job("mpich", {"env", "LD_PRELOAD=" + library}, {"lost", "slowly"}), 2);
    Json small;
    Json large;
    // An allocator cannot be asked while a rank holds its lock.
    wait_until("the figures of " + library, [&] {
      const Json report = shell_report(Words{"heap", "--samples", "1"} + job.target());
      for (const int rank : {0, 1}) {
        const Json allocators = rank_in(report, rank)["heap"]["allocators"];
        for (const Json& each : allocators) {
          if (each["path"].get<std::string>().find(library) != std::string::npos)
            (rank == 0 ? small : large) = each;
        }
      }
      return small["in_use"].is_number() && large["in_use"].is_number();
    });
    EXPECT_GE(large["in_use"], small["in_use"].get<int>() + kLeakedWhenReady / 2) << library;
    EXPECT_GE(large["held"], large["in_use"]) << library;
  }
}

TEST(Leaks, AtALimitTheLeakComesBeforeTheLimit) {
  const Words line = leaking_job("mpich", within_limit(), {"lost"});
  const Json plain = run_watched({}, line).report;
  EXPECT_THAT(finding_names(plain), ElementsAre("memory-limit cause", "memory-leak hazard"));
  EXPECT_THAT(plain["findings"].at(0)["fix"].at(0), StartsWith("Free those blocks"));

  const Json report = run_watched({"--heap"}, line).report;
  EXPECT_THAT(causes_in(report), ElementsAre("memory-leak [1]"));
  const Json& leak = report["findings"].at(0);
  EXPECT_THAT(leak["summary"], HasSubstr(leaking_line()));
  EXPECT_THAT(leak["fix"].get<Words>(),
              ElementsAre(StartsWith("Free those"), StartsWith("Raise the limit")));
}

TEST(Leaks, AJobThatEndsWellReportsWhatItHasLost) {
  const auto [outcome, report] =
      run_watched({"--heap"}, leaking_job("openmpi", {}, {"lost", "200"}));
  EXPECT_EQ(outcome.status, 0);
  ASSERT_THAT(finding_names(report), ElementsAre("memory-leak hazard"));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(leaking_line()));
  EXPECT_THAT(report.dump(), Not(HasSubstr("unknown MPI")));
  EXPECT_EQ(run_watched({"--heap"}, leaking_job("openmpi", {}, {"kept", "200"})).report, nullptr);
}

TEST(Leaks, MemoryThatIsInUseMeetsALimitAndIsNoLeak) {
  const Json report =
      run_watched({"--heap"}, leaking_job("mpich", within_limit(), {"kept"})).report;
  EXPECT_THAT(causes_in(report), ElementsAre("memory-limit [1]"));
  EXPECT_THAT(
      text_of(report["findings"].at(0)),
      AllOf(HasSubstr(leaking_line()), HasSubstr("still points to them"), Not(HasSubstr("lost"))));
}

TEST(Leaks, TheKindOfMpiObjectIsNamed) {
  const Json counted =
      run_watched({}, leaking_job("openmpi", within_limit(), {"datatypes"})).report;
  EXPECT_THAT(causes_in(counted), ElementsAre("memory-leak [1]"));
  EXPECT_THAT(text_of(counted["findings"].at(0)),
              AllOf(HasSubstr("MPI datatypes"), HasSubstr("MPI_Type_free")));
  for (const std::string mpi : {"openmpi", "mpich"}) {
    const Json report =
        run_watched({"--heap"}, leaking_job(mpi, within_limit(), {"datatypes"})).report;
    EXPECT_THAT(causes_in(report), Contains("memory-leak [1]")) << mpi;
    EXPECT_THAT(text_of(report["findings"].at(0)), HasSubstr("MPI_Type_")) << mpi;
  }
}

TEST(Leaks, EveryKindOfMpiObjectIsNamedWhenAJobEnds) {
  const auto [outcome, report] =
      run_watched({"--heap"}, leaking_job("openmpi", {}, {"requests", "60000"}));
  EXPECT_EQ(outcome.status, 0);
  ASSERT_THAT(finding_names(report), ElementsAre("memory-leak hazard"));
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("MPI datatypes and requests"), HasSubstr("MPI_Request_free"),
                    HasSubstr(marked_line("heap/leaks.c", "datatype"))));
}

TEST(Leaks, TheOomKillersVictimKeepsItsLeak) {
  const Words in_cgroup = {source_path("tests/in_cgroup.sh"), "300000000"};
  MPIWHY_NEEDS(run({in_cgroup + Words{"true"}}).status == 0, "no memory cgroup can be made");
  const auto [outcome, report] =
      run_watched({"--heap"}, leaking_job("openmpi", {}, {"lost"}), in_cgroup);
  EXPECT_THAT(causes_in(report), ElementsAre("memory-leak [1]")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"].at(0)),
              AllOf(HasSubstr(leaking_line()), HasSubstr("OOM killer")));
}

}  // namespace
}  // namespace mpiwhy::test
