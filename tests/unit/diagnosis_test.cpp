// One table of rules serves logs, cores and live ranks, and a log joins the core of its rank.
#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "diagnose/diagnose.h"
#include "diagnose/rule_table.h"
#include "report/html/html.h"
#include "report/report.h"
#include "synthetic_job.h"
#include "unit/logged_job.h"

namespace mpiwhy {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Rank 0 of 4.
Job aborted_core() {
  Job job = synthetic_job("crashes", 4);
  job.processes.resize(1);
  Crash& crash = *job.processes[0].crash;
  crash = {.signal = SIGABRT, .tid = crash.tid, .frame = crash.frame, .raised_by_itself = true};
  return job;
}

Diagnosis core_with(const std::string& log) {
  Job job = aborted_core();
  for (Snapshot& process : logged_job(log).processes) job.processes.push_back(std::move(process));
  return diagnose(std::move(job));
}

std::vector<std::string_view> ids_of(const Diagnosis& job) {
  std::vector<std::string_view> ids;
  ids.reserve(job.findings.size());
  for (const Finding& finding : job.findings) ids.push_back(finding.id);
  return ids;
}

TEST(RuleTable, AnIdHasOneSubjectAndEveryReleasedIdIsThere) {
  std::map<std::string_view, Subject> subjects;
  for (const Rule& rule : rule_table())
    EXPECT_EQ(subjects.try_emplace(rule.id, rule.subject).first->second, rule.subject) << rule.id;
  for (const char* id : {"allocator-defect",
                         "allocator-mismatch",
                         "allocator-split",
                         "bad-address",
                         "collective-mismatch",
                         "cuda-context-after-fork",
                         "cuda-context-order",
                         "cuda-device-pointer-on-host",
                         "cuda-no-current-context",
                         "cuda-shared-device",
                         "cuda-stray-context",
                         "cuda-stub-driver",
                         "double-free",
                         "duplicate-runtime",
                         "heap-corruption",
                         "invalid-free",
                         "launcher-mismatch",
                         "memory-limit",
                         "message-mismatch",
                         "mpi-abi-mismatch",
                         "mpi-deadlock",
                         "nodes-differ",
                         "null-dereference",
                         "rank-died",
                         "scratch-full",
                         "stack-overflow",
                         "straggler",
                         "thread-deadlock"})
    EXPECT_TRUE(subjects.contains(id)) << id;
}

TEST(OneDiagnosis, StackSmashingHasOneCauseFromACoreAndFromALog) {
  const std::string message = "*** stack smashing detected ***: terminated";
  Job core = aborted_core();
  core.processes[0].crash->abort_message = message;
  for (const Job& source : {core, logged_job(message + "\n")}) {
    const Diagnosis job = diagnose(source);
    ASSERT_THAT(ids_of(job), ElementsAre("bad-address"));
    EXPECT_EQ(job.findings[0].certainty, Certainty::kLikely);
    for (const std::string& report :
         {render_why(job, {}), render_json(job, false), render_html(job)})
      EXPECT_THAT(report, HasSubstr("a write went past the end of an array"));
  }
  core.processes[0].crash->abort_message =
      "app: a.c:3: f: Assertion `!\"stack smashing detected\"' failed.";
  EXPECT_THAT(ids_of(diagnose(core)), ElementsAre("program-error"));
}

TEST(OneDiagnosis, ALogAddsItsMessagesToTheCoreOfItsRank) {
  const Diagnosis job = core_with(
      "0: OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized.\n"
      "srun: error: n1: task 0: Aborted\n");
  ASSERT_EQ(job.processes.size(), 1);
  EXPECT_TRUE(job.processes[0].was_read());
  EXPECT_THAT(ids_of(job), ElementsAre("duplicate-runtime"));
  EXPECT_THAT(render_why(job, {}), HasSubstr("Grid::relax"));
  EXPECT_THAT(render_why(job, {}), Not(HasSubstr("A log gives hints")));
}

TEST(OneDiagnosis, TheLogOfAnotherRunStaysApartFromACore) {
  const auto with_pid = [](int pid) {
    return core_with(fmt::format("[1,0]<stderr>:[n1:{:05}] Signal: Aborted (6)\n", pid))
        .processes.size();
  };
  EXPECT_EQ(with_pid(synthetic_job("crashes", 4).processes[0].pid), 1);
  EXPECT_EQ(with_pid(777), 2);
  EXPECT_EQ(core_with("srun: error: n1: task 0: Bus error\n").processes.size(), 2);
}

TEST(OneDiagnosis, OnlyAWholeWordOfANameDecides) {
  const auto bus_error_in = [](const char* function) {
    return diagnose(logged_job(fmt::format(
        "[n1:00010] Signal: Bus error (7)\n[n1:00010] Failing at address: 0x7f0000001000\n"
        "[n1:00010] [ 0] /lib64/libc.so.6(+0x3c050)[0x7f428aad7050]\n[n1:00010] [ 1] "
        "/x/lib.so({}+0x13)[0x401300]\n",
        function)));
  };
  EXPECT_THAT(ids_of(bus_error_in("mca_btl_vader_sendi")), ElementsAre("scratch-full"));
  EXPECT_THAT(ids_of(bus_error_in("hashmap_insert")), ElementsAre("bad-address"));
  EXPECT_THAT(ids_of(bus_error_in("invader_step")), ElementsAre("bad-address"));
}

TEST(OneDiagnosis, ALogGivesNoAllClear) {
  const Diagnosis job = diagnose(logged_job("srun: error: n1: task 0: Terminated\n"));
  EXPECT_EQ(job.outlook, Outlook::kUnknown);
  EXPECT_THAT(render_why(job, {}), Not(HasSubstr("No deadlock")));
}

TEST(WaitGraphInJson, HasTheWaitsOfRanksAndOfThreads) {
  const auto graph_of = [](const char* shape) {
    return Json::parse(render_json(diagnose(synthetic_job(shape, 4)), false))["wait_graph"];
  };
  const Json chain = graph_of("chain");
  EXPECT_EQ(chain["ranks"][1], Json::parse(R"({"ranks": [2], "call": "MPI_Recv", "awaited": [1],
"needs_all": true, "guessed": false})"));
  EXPECT_EQ(chain["deadlocks"], Json::array());
  EXPECT_EQ(graph_of("pairs")["deadlocks"][1]["ranks"], Json({2, 3}));
  const Json lock = graph_of("locks")["threads"][0];
  EXPECT_EQ(lock["kind"], "mutex");
  const std::vector<Thread> threads = synthetic_job("locks", 4).processes[0].threads;
  EXPECT_EQ(lock["waiter"]["tid"], threads[0].tid);
  EXPECT_EQ(lock["owner"]["tid"], threads[1].tid);
}

}  // namespace
}  // namespace mpiwhy
