// Jobs that span hosts, under a real Slurm and over real ssh. The hosts are namespaces.
#include <gmock/gmock.h>

#include <filesystem>
#include <list>

#include "base/error.h"
#include "base/text.h"
#include "support/crash.h"
#include "support/hosts.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Ranks 0 and 1 of each job are on n1, and ranks 2 and 3 on n2.
class Cluster : public Hosts {
 protected:
  void expect_in_debuggers(const MpiJob& job, const std::string& cause) const {
    const Words in_gdb = on("n1") + gdb() +
                         Words{"-batch", "-p", std::to_string(job.pid(0)), "-ex", "mpiwhy --json"};
    const Words in_lldb =
        on("n2") + lldb() +
        Words{"--batch", "-p", std::to_string(job.pid(2)), "-o", "mpiwhy --json", "-o", "detach"};
    for (const Words& command : {in_gdb, in_lldb}) {
      const Json report = report_in(run({command}));
      EXPECT_THAT(causes_in(report), ElementsAre(cause)) << report["findings"] << report["unread"];
      EXPECT_THAT(hosts_in(report), ElementsAre("n1", "n1", "n2", "n2"));
    }
  }

  // `reach` starts the command that opens a rank on the other node.
  void expect_values_across_nodes(const MpiJob& job, const Words& target,
                                  const std::string& reach) const {
    const Json values = report_on("login", Words{"print", "rank"} + target).at("values");
    ASSERT_EQ(values.size(), 4U) << values;
    for (const Json& each : values) EXPECT_EQ(each["value"], each["ranks"][0].dump());
    const Outcome outcome =
        run({on("n1") + gdb() +
             Words{"-batch", "-p", std::to_string(job.pid(0)), "-ex", "mpiwhy rank 3"}});
    EXPECT_THAT(outcome.output,
                AllOf(HasSubstr("Rank 3 is on n2"), HasSubstr("\n  " + reach),
                      HasSubstr(fmt::format("mpiwhy gdb -p {} -ex 'mpiwhy rank 3'", job.pid(3)))))
        << outcome.errors;
  }

  void expect_run_explains_both(const Words& launch, const std::string& mpi) const {
    const auto crashed =
        run_watched({}, launch + Words{sample("endings." + mpi), "null"}, on("login"));
    ASSERT_TRUE(crashed.report.is_object()) << crashed.outcome.both();
    EXPECT_THAT(causes_in(crashed.report), ElementsAre("null-dereference [3]"));
    EXPECT_THAT(hosts_in(crashed.report), ElementsAre("n1", "n1", "n2", "n2"));
    EXPECT_EQ(rank_in(crashed.report, 0)["threads"][0]["mpi"]["call"], "MPI_Barrier");
    const auto hung = run_watched({"--hang-after", "2"}, launch + ring(mpi), on("login"));
    EXPECT_EQ(hung.outcome.status, 124);
    ASSERT_TRUE(hung.report.is_object()) << hung.outcome.both();
    EXPECT_THAT(causes_in(hung.report), ElementsAre(deadlock_)) << hung.report["unread"];
  }

  // Its handler keeps the last rank alive after its crash.
  static Words far_crash() { return {sample("endings.openmpi"), "null-and-stay"}; }

  const std::string deadlock_ = "mpi-deadlock [0,1,2,3]";
};

class OnSlurm : public Cluster {
 protected:
  void SetUp() override { start("slurm"); }

  const Words srun_ = {"srun", "--nodes=2", "--ntasks=4", "--mpi=pmix", "--kill-on-bad-exit"};
};

TEST_F(OnSlurm, ADeadlockAcrossNodesIsFoundFromTheJobFromSrunAndFromDebuggers) {
  const MpiJob job(on("login") + noting_pid() + srun_ + ring("openmpi"), 4);
  const Json report = expect_cause("login", {"--job", "1"}, deadlock_);
  EXPECT_EQ(report["unread"], Json::array());
  for (int rank = 0; rank < 4; ++rank)
    EXPECT_EQ(rank_in(report, rank)["threads"][0]["mpi"]["tag"], job.said(rank, "tag"));
  expect_cause("login", {"--job", "1.0"}, deadlock_);
  expect_cause("login", {"-p", launcher_pid()}, deadlock_);
  expect_in_debuggers(job, deadlock_);
  expect_values_across_nodes(job, {"--job", "1"}, "srun --jobid=1 --overlap --pty -N1 -n1 -w n2 ");
  EXPECT_THAT(hosts_in(report_on("login", {"--job", "1", "--ranks", "3"})), ElementsAre("n2"));
  EXPECT_THAT(report_on("login", {"--job", "77"})["unread"].dump(),
              AllOf(HasSubstr("job 77"), HasSubstr("Invalid job id")));
}

TEST_F(OnSlurm, ACrashOnTheFarNodeIsFoundFromTheJobAndFromDebuggers) {
  const MpiJob job(on("login") + srun_ + far_crash(), 4);
  expect_cause("login", {"--job", "1"}, "null-dereference [3]");
  expect_in_debuggers(job, "null-dereference [3]");
}

TEST_F(OnSlurm, RunGathersFromEveryNode) { expect_run_explains_both(srun_, "openmpi"); }

TEST_F(OnSlurm, RunReportsEachFailedStepOfAScript) {
  const Scratch folder;
  const std::string step =
      join(srun_ + Words{"--export=UCX_TLS,OMPI_MCA_btl,OMPI_MCA_pml,OMPI_MCA_mpi_yield_when_idle",
                         sample("endings.openmpi")},
           " ");
  const Outcome outcome =
      run(watched(folder, {"--json", "--output", "report"},
                  {"sh", "-c", step + " abort; " + step + " null"}, on("login")));
  for (const auto& [name, cause] :
       {std::pair("report", "rank-died [3]"), std::pair("report.2", "null-dereference [3]")}) {
    const Json report = Json::parse(read_whole_file(folder / name).value_or("null"));
    ASSERT_TRUE(report.is_object()) << outcome.both();
    EXPECT_THAT(causes_in(report), ElementsAre(cause));
    EXPECT_THAT(hosts_in(report), ElementsAre("n1", "n1", "n2", "n2"));
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "report.3")) << outcome.errors;
}

TEST_F(OnSlurm, ATimeLimitsSignalReachesEveryProcessAtOnce) {
  const Scratch folder;
  MpiJob job(on("login") +
                 watched(folder, {"--json", "--output", folder / "report"}, srun_ + ring("openmpi"))
                     .command,
             4);
  expect_cause("login", {"--job", "1"}, deadlock_);
  run({on("login") + Words{"scancel", "1"}});
  job.launcher().finish();
  const Json report = Json::parse(read_whole_file(folder / "report").value());
  EXPECT_THAT(causes_in(report), ElementsAre(deadlock_)) << report["unread"];
}

TEST_F(OnSlurm, MpirunInsideAnAllocation) {
  const MpiJob job(on("login") + Words{"salloc", "--nodes=2", "--ntasks=4"} + noting_pid() +
                       Words{"mpirun.mpich"} + ring("mpich"),
                   4);
  expect_cause("login", {"--job", "1"}, deadlock_);
  expect_cause("login", {"-p", launcher_pid()}, deadlock_);
}

TEST_F(OnSlurm, ANodeThatIsCutOffIsNamedAndTheOtherIsRead) {
  const MpiJob job(on("login") + srun_ + ring("openmpi"), 4);
  run({on("n2") + Words{"ip", "link", "set", "eth0", "down"}});
  const Json report = report_on("login", {"--job", "1", "--node-timeout", "4"});
  EXPECT_THAT(hosts_in(report), ElementsAre("n1", "n1"));
  EXPECT_EQ(report["unread"].at(0)["source"], "node n2");
  EXPECT_THAT(report["findings"].dump(), Not(HasSubstr("rank-died")));
}

class OverSsh : public Cluster {
 protected:
  void SetUp() override { start("ssh"); }

  static Words mpirun(const std::string& mpi) {
    if (mpi == "mpich") return {"mpirun.mpich", "-hosts", "n1:2,n2:2", "-n", "4"};
    return {
        "mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "-H", "n1:2,n2:2", "-n", "4"};
  }
};

TEST_F(OverSsh, ADeadlockIsFoundThroughEveryLauncherAndTheBannerIsNamed) {
  const MpiJob job(on("login") + mpirun("openmpi") + ring("openmpi"), 4);
  const Json report = expect_cause("login", {"--launcher", "ssh n[1-2]"}, deadlock_);
  ASSERT_EQ(report["unread"].size(), 1);
  EXPECT_THAT(report["unread"][0].dump(),
              AllOf(HasSubstr("node n2"), HasSubstr("Authorized users only")));
  expect_cause("login", {"--launcher", "pdsh -R ssh -w n1,n2"}, deadlock_);
  expect_cause("login", {"--launcher", "mpirun.mpich -hosts n1,n2 -n 2"}, deadlock_);
  // Two collectors on each node.
  expect_cause("login", {"--launcher", join(mpirun("openmpi"), " ")}, deadlock_);
}

TEST_F(OverSsh, TheLaunchersPidAndAnyRankLeadToAllNodesOfThatJobAlone) {
  std::list<MpiJob> jobs;
  for (const std::string mpi : {"openmpi", "mpich"}) {
    // The first job goes on beside the second.
    const MpiJob& job = jobs.emplace_back(on("login") + noting_pid() + mpirun(mpi) + ring(mpi), 4);
    expect_cause("login", {"-p", launcher_pid()}, deadlock_);
    expect_cause("n2", {"-p", std::to_string(job.pid(3))}, deadlock_);
    if (mpi != "openmpi") continue;
    expect_in_debuggers(job, deadlock_);
    expect_values_across_nodes(job, {"-p", launcher_pid()}, "ssh -t n2 ");
  }
}

TEST_F(OverSsh, ACrashOnTheFarNodeIsFound) {
  const MpiJob job(on("n1") + noting_pid() + mpirun("openmpi") + far_crash(), 4);
  expect_cause("n1", {"-p", launcher_pid()}, "null-dereference [3]");
  expect_in_debuggers(job, "null-dereference [3]");
}

TEST_F(OverSsh, RunGathersFromEveryNode) {
  for (const std::string mpi : {"openmpi", "mpich"}) expect_run_explains_both(mpirun(mpi), mpi);
}

TEST_F(OverSsh, RunStillReportsWithoutASharedFolder) {
  const Scratch local;
  run({on("login") + Words{"mount", "-t", "tmpfs", "none", local.path()}});
  const Outcome outcome =
      run({on("login") + Words{"env", "-C", local.path(), mpiwhy_path(), "run"} + mpirun("mpich") +
           Words{sample("endings.mpich"), "null"}});
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("Rank 3 of 4"), HasSubstr("[null-dereference]"),
                                    HasSubstr("n2 cannot write to")));
}

TEST_F(OverSsh, AHostThatIsCutOffInTheMiddleIsNamedAndTheOtherIsRead) {
  const MpiJob job(on("login") + noting_pid() + mpirun("openmpi") + ring("openmpi"), 4);
  Program reading({on("login") + Words{mpiwhy_path(), "--json", "-p", launcher_pid(), "--samples",
                                       "16", "--node-timeout", "3"}});
  wait_until("n2's collector", [&] {
    return run({on("n2") + Words{"pgrep", "-x", "mpiwhy"}}).status == 0;
  });
  usleep(700000);
  run({on("n2") + Words{"ip", "link", "set", "eth0", "down"}});
  const Json report = report_in(reading.finish());
  EXPECT_THAT(hosts_in(report), ElementsAre("n1", "n1"));
  EXPECT_THAT(report["unread"].at(0).dump(),
              AllOf(HasSubstr("node n2"), HasSubstr("began to answer, and then was silent")));
  EXPECT_THAT(report["findings"].dump(), Not(HasSubstr("rank-died")));
  EXPECT_THAT(
      report_on("login", {"--launcher", "pdsh -R ssh -w n[1-2]", "--node-timeout", "3"})["unread"]
          .at(0)
          .dump(),
      HasSubstr("node n2"));
}

TEST_F(OverSsh, ARankThatHasEndedOnAnotherNodeIsKnownToBeDead) {
  const MpiJob job(on("login") + noting_pid() + mpirun("openmpi") +
                       Words{"sh", "-c", R"("$@"; exec sleep 200)", "sh"} + ring("openmpi"),
                   4);
  run({on("n2") + Words{"kill", "-KILL", std::to_string(job.pid(3))}});
  EXPECT_THAT(causes_in(report_on("login", {"-p", launcher_pid()})), ElementsAre("rank-died [3]"));
}

TEST_F(OverSsh, NodesThatDifferAreToldApart) {
  // One path holds another build on n2, which also preloads one more library.
  const std::string library = home_ / "libsite.so";
  std::filesystem::copy_file(sample("libplugin.so"), library);
  run({on("n2") +
       Words{"mount", "--bind", sample("variants/debug_pie_now/libplugin.so"), library}});
  const Words wrapper = {
      "sh", "-c", R"sh(test "$(hostname)" = n2 && more=:libm.so.6; LD_PRELOAD=$0$more exec "$@")sh",
      library};
  const MpiJob job(on("login") + noting_pid() + mpirun("openmpi") + wrapper +
                       Words{sample("collectives.openmpi"), "skip"},
                   4);
  const Json report = report_on("login", {"-p", launcher_pid()});
  Words texts;
  for (const Json& each : report["findings"]) {
    if (each["id"] != "nodes-differ") continue;
    EXPECT_EQ(each["ranks"], Json({2, 3}));
    texts.push_back(text_of(each));
  }
  EXPECT_THAT(texts, ElementsAre(HasSubstr("different builds of libsite"),
                                 HasSubstr("on n2: LD_PRELOAD=" + library + ":libm.so.6")));
}

TEST_F(OverSsh, LaggardsOnOneHostAreSaidToBe) {
  const MpiJob job(on("login") + noting_pid() + mpirun("openmpi") + ring("openmpi"), 4);
  run({on("n2") + Words{"kill", "-STOP", std::to_string(job.pid(2)), std::to_string(job.pid(3))}});
  EXPECT_THAT(report_on("login", {"-p", launcher_pid()})["findings"].dump(),
              HasSubstr("all 2 ranks that lag are on one host, n2"));
}

TEST_F(OverSsh, APathWithAShellsCharactersIsNotInterpreted) {
  const std::string prefix = home_ / "it's $(touch ran); a b";
  std::filesystem::create_directory(prefix);
  for (const char* part : {"bin", "libexec"})
    std::filesystem::copy(build_path(part), prefix + "/" + part,
                          std::filesystem::copy_options::recursive);
  const MpiJob job(on("login") + mpirun("openmpi") + ring("openmpi"), 4);
  for (const char* launcher :
       {"ssh n[1-2]", "pdsh -R ssh -w n[1-2]", "mpirun.mpich -hosts n1,n2 -n 2"}) {
    const Json report =
        report_in(run({on("login") + Words{prefix + "/bin/mpiwhy", "--json", "--samples", "1",
                                           "--launcher", launcher}}));
    EXPECT_EQ(report["ranks"].size(), 4) << launcher << report["unread"];
  }
}

}  // namespace
}  // namespace mpiwhy::test
