// A loop is no hang, whichever witnesses may be used; and a hang is proved only by one.
#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

struct Transport {
  std::string name;
  std::string mpi;
  Words settings;
};

const std::vector<Transport>& transports() {
  static const std::vector<Transport> all = {
      {"shared_memory", "openmpi", {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader"}},
      {"tcp",
       "openmpi",
       {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}},
      {"ucx",
       "openmpi",
       {"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any"}},
      {"mpich", "mpich", {}},
      // UCX passes its bytes with send(), which /proc/PID/io does not count.
      {"mpich_tcp", "mpich", {"UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo", "MPIR_CVAR_NOLOCAL=1"}}};
  return all;
}

Words without_perf() { return {sample("without_perf")}; }

// The launcher puts all ranks on one processor.
Words launch_line(const Transport& transport, int ranks, const std::string& program,
                  const Words& arguments) {
  return launcher(transport.mpi) + Words{"-n", std::to_string(ranks), "env"} + transport.settings +
         Words{sample(program + "." + transport.mpi)} + arguments;
}

Outcome look(const MpiJob& job, const Words& before, const Words& options = {}) {
  return run({before + Words{mpiwhy_path()} + job.target() + options});
}

// Ranks that work beside the hung ones do share that processor, and are rightly told so.
Json finding_of(const MpiJob& job, const Words& before) {
  Json findings = report_in(look(job, before, {"--json"})).at("findings");
  if (findings.size() == 2 && findings[1]["id"] == "cpu-oversubscribed") findings.erase(1);
  if (findings.size() != 1) throw Error("there is not just one finding: {}", findings.dump(2));
  return findings[0];
}

class Progress : public testing::TestWithParam<std::size_t> {
 protected:
  const Transport& transport_ = transports().at(GetParam());
};

TEST_P(Progress, ALoopWithNoStateOnItsStackGetsNoFinding) {
  const std::vector<Words> loops = {
      {"probe", "globals"}, {"synchronous", "heap"}, {"collectives", "heap"}};
  for (const Words& loop : loops) {
    MpiJob job(launch_line(transport_, 2, "loops", loop), 2);
    Program with_counter({Words{mpiwhy_path()} + job.target()});
    for (const Outcome& outcome : {look(job, without_perf()), with_counter.finish()}) {
      EXPECT_THAT(outcome.output, AllOf(HasSubstr("Ranks 0-1 of 2 are making progress."),
                                        HasSubstr("No deadlock is seen")))
          << loop[0];
    }
    write_file(job.folder() / "stop", "");
    EXPECT_THAT(job.launcher().finish().output,
                AllOf(HasSubstr("right=1"), Not(HasSubstr("right=0"))));
  }
}

TEST_P(Progress, ADeadlockIsProvedByTheSilenceOfAWitness) {
  MpiJob job(launch_line(transport_, 2, "apart", {"heartbeat"}), 2);
  wait_until("the ranks to block", [&] { return look(job, {}).status == 1; });
  const Json counted = finding_of(job, {});
  EXPECT_EQ(counted["certainty"], "proved");
  EXPECT_THAT(text_of(counted), HasSubstr("no call reached its return address"));
  const Json silent = finding_of(job, without_perf());
  EXPECT_EQ(silent["certainty"], "proved");
  EXPECT_THAT(text_of(silent), HasSubstr("nothing passed through shared memory or TCP"));
}

TEST_P(Progress, HangAfterEndsNoJobWhoseCallsComplete) {
  const Words mode = {GetParam() % 2 == 0 ? "collectives" : "stream", "heap", "2.5", "350"};
  const auto [outcome, report] = run_watched(
      {"--hang-after", "1.5"}, launch_line(transport_, 2, "loops", mode), without_perf());
  EXPECT_EQ(outcome.status, 0) << outcome.both() << report.dump(2);
}

INSTANTIATE_TEST_SUITE_P(Every, Progress, testing::Range<std::size_t>(0, transports().size()),
                         [](const auto& each) { return transports().at(each.param).name; });

const Transport& shared_memory() { return transports().at(0); }
const Transport& mpich() { return transports().at(3); }

TEST(Witnesses, WithoutOneADeadlockIsOnlyLikelyAndIsStillEnded) {
  const Words line = launch_line(shared_memory(), 2, "apart", {"unseen"});
  const auto [outcome, report] = run_watched({"--hang-after", "1"}, line, without_perf());
  EXPECT_EQ(outcome.status, 124);
  ASSERT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1]"));
  EXPECT_EQ(report["findings"][0]["certainty"], "likely");
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("perf_event_open is not allowed"), HasSubstr("UDP socket")));
}

TEST(Witnesses, TheTrafficOfOtherRanksHidesNoDeadlockFromACounter) {
  const MpiJob job(launch_line(mpich(), 4, "apart", {"pairs"}), 4);
  wait_until("the ranks to block", [&] { return look(job, {}).status == 1; });
  const Json report = report_in(look(job, {}, {"--json"}));
  ASSERT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1]"));
  EXPECT_EQ(report["findings"][0]["certainty"], "proved");
  EXPECT_EQ(finding_of(job, without_perf())["ranks"], Json({0, 1}));
}

TEST(Witnesses, ALookTouchesNoSharedPageThatTheJobHasNot) {
  MpiJob job(launch_line(shared_memory(), 2, "apart", {"unseen"}), 2);
  job.settle();
  look(job, without_perf());
  // Two segments of 4 MiB, of which the ranks have used a few pages.
  const Outcome resident = run(
      {{"awk", "/^[0-9a-f]+-/ { is = /vader_segment/ } is && /^Rss/ { kb += $2 } END { print kb }",
        fmt::format("/proc/{}/smaps", job.pid(0))}});
  EXPECT_THAT(std::stoi(resident.output), AllOf(testing::Gt(0), testing::Lt(4096)));
}

TEST(Witnesses, ASuspendedLoopIsNoDeadlock) {
  const MpiJob job(launch_line(shared_memory(), 2, "loops", {"probe", "globals"}), 2);
  for (int round = 0; round < 4; ++round) {
    for (const int rank : {0, 1}) kill(job.pid(rank), SIGSTOP);
    for (const int rank : {0, 1})
      wait_until("a stop", [&] { return state_of(job.pid(rank)) == 'T'; });
    EXPECT_THAT(causes_in(report_in(look(job, {}, {"--json", "--samples", "2"}))), IsEmpty());
    for (const int rank : {0, 1}) kill(job.pid(rank), SIGCONT);
    std::this_thread::sleep_for(20ms);
  }
}

TEST(HangAfter, SeesCallsThatFallBetweenItsSamples) {
  const Words line = launch_line(shared_memory(), 4, "apart", {"bystander"});
  EXPECT_EQ(run_watched({"--hang-after", "2"}, line).outcome.status, 0);
}

TEST(HangAfter, LetsMpiInitLoadItsLibrariesSlowly) {
  Transport slow = shared_memory();
  slow.settings.push_back("LD_AUDIT=" + sample("libslow_files.so"));
  const Words line = launch_line(slow, 2, "loops", {"probe", "heap", "0.1"});
  const auto [outcome, report] = run_watched({"--hang-after", "1.5"}, line);
  EXPECT_EQ(outcome.status, 0) << outcome.both() << report.dump(2);
}

TEST(HangAfter, DoesNotCountTheTimeForWhichTheJobIsSuspended) {
  const Scratch folder;
  const Words line = launch_line(shared_memory(), 2, "loops", {"ping-pong", "heap", "0.1", "600"});
  MpiJob job(watched(folder, {"--hang-after", "1.5"}, line).command, 2);
  for (const int rank : {0, 1}) kill(job.pid(rank), SIGSTOP);
  std::this_thread::sleep_for(3s);
  for (const int rank : {0, 1}) kill(job.pid(rank), SIGCONT);
  const Outcome outcome = job.launcher().finish();
  EXPECT_EQ(outcome.status, 0) << outcome.both();
}

}  // namespace
}  // namespace mpiwhy::test
