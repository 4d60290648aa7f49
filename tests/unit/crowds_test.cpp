// cpu-oversubscribed, on snapshots of nodes with 16 processors.
#include <gmock/gmock.h>

#include "base/rank_set.h"
#include "base/text.h"
#include "diagnose/diagnose.h"

namespace mpiwhy {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct RankPlan {
  ProcessorList binding;
  std::size_t threads = 1;
  int ran = 100;  // by each; it is queued for the rest of the time
};

Job node_of(const std::vector<RankPlan>& ranks, const ProcessorList& idle) {
  Job job;
  for (const RankPlan& plan : ranks) {
    Snapshot& process = job.processes.emplace_back();
    process.rank = job.processes.size() - 1;
    process.size = ranks.size();
    process.pid = 100 * (1 + *process.rank);
    process.samples = 2;
    process.host = "node07";
    process.launcher = "srun";
    ProcessorUse use{static_cast<int>(plan.threads) * plan.ran, {}, idle};
    for (std::size_t index = 0; index < plan.threads; ++index) {
      process.threads.push_back({process.pid + static_cast<int>(index), std::nullopt, {Frame()}});
      process.threads.back().moved = true;
      use.busy.push_back({index, plan.binding, plan.ran, 100 - plan.ran});
    }
    process.resources = Resources{.binding = plan.binding, .online = "0-15", .use = use};
  }
  return job;
}

// The certainty, the ranks and all the text of the finding. Empty if there is none.
std::string crowd_in(const Job& job) {
  const Diagnosis diagnosis = diagnose(job);
  if (diagnosis.findings.empty()) return "";
  const Finding& finding = diagnosis.findings.front();
  EXPECT_EQ(finding.id, "cpu-oversubscribed");
  EXPECT_FALSE(diagnosis.has_cause());
  return fmt::format("{} [{}] {}\n{}\n{}", name_of(finding.certainty),
                     RankSet::of(diagnosis.ranks_to_blame(finding)).text(), finding.summary,
                     join(finding.evidence, "\n"), join(finding.fix, "\n"));
}

TEST(Crowds, OnlyTheRanksThatShareAreNamed) {
  EXPECT_THAT(crowd_in(node_of({{"0", 1, 50}, {"1"}, {"0", 1, 50}}, "2-15")),
              AllOf(HasSubstr("proved [0,2]"), HasSubstr("2 busy ranks share 1 processor"),
                    HasSubstr("processors 2-15 were mostly idle"), HasSubstr("--cpu-bind=cores")));
}

TEST(Crowds, OpenMpIsNamedWhereItPinsEveryRankToOneProcessor) {
  Job job = node_of({{"0", 1, 50}, {"0", 1, 50}}, "1-15");
  const auto is_named = [&](const std::vector<std::string>& settings) {
    for (Snapshot& each : job.processes) each.resources->settings = settings;
    return crowd_in(job).find("With " + settings.front() + ", OpenMP pins") != std::string::npos;
  };
  EXPECT_FALSE(is_named({"OMP_PROC_BIND=true"})) << "no runtime is loaded that would read it";
  for (Snapshot& each : job.processes) each.modules = {{"/usr/lib/libgomp.so.1"}};
  EXPECT_TRUE(is_named({"OMP_PROC_BIND=true"}));
  EXPECT_TRUE(is_named({"KMP_AFFINITY=granularity=fine,compact,1,0"}));
  EXPECT_TRUE(is_named({"GOMP_CPU_AFFINITY=0"}));
  EXPECT_FALSE(is_named({"KMP_AFFINITY=verbose"}));
  EXPECT_FALSE(is_named({"OMP_PLACES=cores", "OMP_PROC_BIND=False"}));
  EXPECT_FALSE(is_named({"MPICH_ASYNC_PROGRESS=1"}));
}

TEST(Crowds, AProgressThreadThatSharesItsRanksCoreIsNamed) {
  Job job = node_of({{"0", 2, 50}, {"1", 2, 50}}, "");
  for (Snapshot& each : job.processes) {
    each.resources->online = "0-1";
    each.threads[1].role = Thread::Role::kMpiHelper;
  }
  EXPECT_THAT(crowd_in(job),
              AllOf(HasSubstr("[0-1]"), HasSubstr("thread 101 of rank 0 is MPI's own"),
                    testing::Not(HasSubstr("ASYNC_PROGRESS"))));
  for (Snapshot& each : job.processes)
    each.resources->settings = {"I_MPI_ASYNC_PROGRESS=off", "MPICH_ASYNC_PROGRESS=1"};
  EXPECT_THAT(crowd_in(job), HasSubstr("leave out MPICH_ASYNC_PROGRESS=1."));
}

TEST(Crowds, EachRankMayCrowdItsOwnCores) {
  EXPECT_THAT(crowd_in(node_of({{"0-1", 8, 25}, {"2-3", 8, 25}}, "4-15")),
              AllOf(HasSubstr("proved [0-1]"), HasSubstr("--cpus-per-task=8"),
                    HasSubstr("OMP_NUM_THREADS=2"), HasSubstr("short for rank 1 too")));
}

TEST(Crowds, WithNoIdleProcessorItTakesUnusedOnesOrFarTooManyThreads) {
  EXPECT_THAT(crowd_in(node_of({{"0", 1, 50}, {"0", 1, 50}}, "")), HasSubstr("likely [0-1]"));
  EXPECT_THAT(crowd_in(node_of({{"0-15", 16, 50}, {"0-15", 16, 50}}, "")),
              AllOf(HasSubstr("proved [0-1]"), HasSubstr("OMP_NUM_THREADS=8")));
  EXPECT_EQ(crowd_in(node_of({{"0-15", 10, 80}, {"0-15", 10, 80}}, "")), "");
  Job laptop = node_of({4, {"0-1", 1, 50}}, "");
  for (Snapshot& each : laptop.processes) each.resources->online = "0-1";
  EXPECT_EQ(crowd_in(laptop), "");
  Job pools = node_of({2, {"0-1", 2, 50}}, "");
  for (Snapshot& each : pools.processes) each.resources->online = "0-1";
  EXPECT_THAT(crowd_in(pools), HasSubstr("OPENBLAS_NUM_THREADS=1"));
}

TEST(Crowds, ACpusetIsTheSchedulersToWiden) {
  Job job = node_of({4, {"0", 1, 25}}, "1-15");
  for (Snapshot& each : job.processes) each.resources->cpuset = "0";
  EXPECT_THAT(crowd_in(job), HasSubstr("Ask the scheduler or the container for 4 processors"));
}

TEST(Crowds, AQuotaCountsLikeSoManyProcessors) {
  Job job = node_of({8, {"0-15", 1, 12}}, "0-15");
  EXPECT_EQ(crowd_in(job), "");
  for (Snapshot& each : job.processes) each.resources->use->quota = 100;
  EXPECT_THAT(crowd_in(job), HasSubstr("8 busy ranks share a quota of 100% of a processor"));
}

TEST(Crowds, TwoJobsMayBeBoundToTheSameCores) {
  Job job = node_of({{"0", 1, 50}, {"1", 1, 50}}, "2-15");
  for (Snapshot& each : job.processes) each.resources->use->competitors = {"pid 7 (solver)"};
  EXPECT_THAT(crowd_in(job), AllOf(HasSubstr("likely [0-1]"), HasSubstr("pid 7 (solver)")));
  for (Snapshot& each : job.processes) each.resources->use->idle = "";
  EXPECT_EQ(crowd_in(job), "");
}

TEST(Crowds, RanksOnDifferentNodesShareNothing) {
  Job job = node_of({{"0", 1, 50}, {"0", 1, 50}}, "1-15");
  job.processes[1].host = "node08";
  EXPECT_EQ(crowd_in(job), "");
}

TEST(Crowds, ThreadsThatMostlySleepAreNoCrowd) {
  Job job = node_of({{"0", 6, 12}}, "1-15");
  for (BusyThread& each : job.processes[0].resources->use->busy) each.queued = 5;
  EXPECT_EQ(crowd_in(job), "");
}

TEST(Crowds, AListOfProcessorsIsReadWholeOrNotAtAll) {
  EXPECT_THAT(processors_in("0-2,8\n"), ElementsAre(0, 1, 2, 8));
  for (const char* list : {"", "x", "0-2,1", "0-2000000000", "-1"})
    EXPECT_THAT(processors_in(list), IsEmpty()) << list;
}

}  // namespace
}  // namespace mpiwhy
