// Ways to build and run MPI that Debian 12 has: another transport, sessions and a static link.
// tests/matrix.py has the other MPIs.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/containers.h"
#include "base/text.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kRanks = 3;

Words over_ucx() {
  return {"env", "OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any"};
}

Json call_of(const Json& report, int rank) { return rank_in(report, rank)["threads"][0].at("mpi"); }

void expect_cycle(const MpiJob& job, const Json& report, const std::string& call) {
  EXPECT_THAT(causes_in(report), ElementsAre(finding("mpi-deadlock", {0, 1, 2})));
  for (int rank = 0; rank < kRanks; ++rank) {
    EXPECT_EQ(call_of(report, rank)["call"], call);
    EXPECT_EQ(call_of(report, rank)["peer"], job.said(rank, "peer"));
    EXPECT_EQ(call_of(report, rank)["tag"], job.said(rank, "tag"));
  }
}

TEST(LearnedReceives, AreRightThoughTheirRequestsWereUsedBefore) {
  MpiJob job({"openmpi", "receives", "waitall", kRanks, over_ucx()});
  Words truth;
  const std::string printed = job.launcher().so_far().output;
  for (const std::string_view word : split(printed, " \n")) {
    if (!word.starts_with("awaits=")) continue;
    const auto fields = split(word, "=:");
    truth.push_back(fmt::format("receive {} {}", as_reported(*parse_int(fields[1])).dump(),
                                as_reported(*parse_int(fields[2])).dump()));
  }
  Json call;
  wait_until("MPI_Waitall", [&] {
    call = call_of(shell_report(job.target() + Words{"--ranks", "0"}), 0);
    return call.is_object() && call["call"] == "MPI_Waitall";
  });
  Words read;
  for (const Json& each : call["transfers"])
    read.push_back(fmt::format("{} {} {}", each["kind"].get<std::string>(), each["peer"].dump(),
                               each["tag"].dump()));
  EXPECT_EQ(truth.size(), 6);
  EXPECT_EQ(read, truth);
}

// One rank has made a communicator more than the others, so its Fortran handles differ.
TEST(LearnedReceives, CloseACycleOnACommunicatorThatAllRanksCallTheSame) {
  MpiJob job({"openmpi", "receives", "cycle", kRanks, over_ucx()});
  job.settle();
  const Json report = shell_report(job.target());
  expect_cycle(job, report, "MPI_Wait");
  EXPECT_THAT(call_of(report, 0)["communicator"].dump(), HasSubstr("communicator "));
  EXPECT_EQ(call_of(report, 0)["communicator"], call_of(report, 1)["communicator"]);
}

TEST(Intercommunicators, AWrongRemoteLeaderIsADeadlock) {
  for (const char* mpi : {"openmpi", "mpich"}) {
    MpiJob job({mpi, "collectives", "leader", 4});
    job.settle();
    const Json report = shell_report(job.target());
    ASSERT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,2,3]"))
        << mpi << report["findings"];
    EXPECT_THAT(text_of(report["findings"][0]),
                testing::HasSubstr("remote leader rank 3 and tag 99"));
  }
}

TEST(Sessions, HaveTheirPeersWithoutAWorld) {
  MpiJob job({"mpich", "sessions", "cycle", kRanks});
  job.settle();
  const Json report = shell_report(job.target());
  expect_cycle(job, report, "MPI_Recv");
  EXPECT_EQ(call_of(report, 0)["members"], "0-2");
}

TEST(Sessions, BlameTheRankWithAnotherStringTag) {
  MpiJob job({"mpich", "sessions", "tag", kRanks});
  job.settle();
  const Json report = shell_report(job.target());
  ASSERT_THAT(causes_in(report), ElementsAre(finding("collective-mismatch", {job.odd()})));
  EXPECT_THAT(text_of(report["findings"][0]), testing::HasSubstr("the string tag \"other\""));
}

TEST(Sessions, WaitForTheRankThatDoesNotJoin) {
  MpiJob job({"mpich", "sessions", "absent", kRanks});
  job.settle(job.odd());
  const Json findings = shell_report(job.target()).at("findings");
  const Json* straggler =
      find_first(findings, [](const Json& each) { return each["id"] == "straggler"; });
  ASSERT_NE(straggler, nullptr) << findings;
  EXPECT_EQ((*straggler)["ranks"], Json::array({job.odd()}));
}

std::string static_sample() { return sample("variants/stripped_pie_lazy/messages.static"); }

TEST(StaticMpi, IsReadByItsSymbols) {
  MpiJob job(launcher("mpich") + Words{"-n", "3", static_sample(), "split-ring", seed()}, kRanks);
  job.settle();
  expect_cycle(job, shell_report(job.target()), "MPI_Recv");
}

TEST(StaticMpi, IsRecognizedWhenStripped) {
  const Scratch folder;
  const std::string program = folder.path() + "/stripped";
  ASSERT_EQ(run({{"strip", "-o", program, static_sample()}}).status, 0);
  MpiJob job(launcher("mpich") + Words{"-n", "3", program, "ring", seed()}, kRanks);
  job.settle();
  expect_cycle(job, shell_report(job.target()), "MPI_Recv");
}

}  // namespace
}  // namespace mpiwhy::test
