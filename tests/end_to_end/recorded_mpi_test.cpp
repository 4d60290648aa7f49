// What only the recorder can tell of MPI: rounds of collectives, and requests under any transport.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/gpu_node.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

const Words kRecorded = {"env", "LD_PRELOAD=" + recorder_path()};
const Words kOverUcx = {"--mca",           "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca",
                        "pml_ucx_devices", "any", "-n",  "2"};

class RecordedMpi : public testing::TestWithParam<std::string> {};

TEST_P(RecordedMpi, FindsTheRankThatIsARoundApart) {
  for (const bool recorded : {true, false}) {
    MpiJob job({GetParam(), "rounds", "extra", 2, recorded ? kRecorded : Words()});
    job.settle();
    if (!recorded) {
      EXPECT_THAT(shell(job.target()).output, HasSubstr("he recorder would show"));
      continue;
    }
    for (const Words& target : {job.target(), Words{job.take_cores()}}) {
      const Json report = shell_report(target);
      ASSERT_THAT(causes_in(report), ElementsAre("collective-mismatch [0,1]"));
      EXPECT_THAT(text_of(report["findings"][0]),
                  HasSubstr(fmt::format("MPI_Ibcast in rank {}", job.odd())));
      EXPECT_EQ(rank_in(report, job.odd())["threads"][0]["mpi"]["round"], 3);
      expect_fits_schema({report});
    }
  }
}

TEST_P(RecordedMpi, RanksThatHaveRunAheadOfALateOneAreNotBlamed) {
  MpiJob job({GetParam(), "rounds", "late", 3, kRecorded});
  job.settle();
  const Json report = shell_report(job.target());
  EXPECT_THAT(finding_names(report), ElementsAre("straggler hazard"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({job.odd()}));
}

TEST_P(RecordedMpi, TheOtherHangsAreReadAsBefore) {
  for (const auto& [name, mode, id] : {std::tuple{"messages", "waitall", "mpi-deadlock"},
                                       {"messages", "tags", "message-mismatch"},
                                       {"collectives", "root", "collective-mismatch"},
                                       {"collectives", "exit-handler", "collective-mismatch"}}) {
    MpiJob job({GetParam(), name, mode, 4, kRecorded});
    job.settle();
    EXPECT_THAT(causes_in(shell_report(job.target())), ElementsAre(testing::StartsWith(id)))
        << mode;
  }
  MpiJob healthy({GetParam(), "busy", "steady", 3, kRecorded});
  EXPECT_THAT(causes_in(shell_report(healthy.target())), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Both, RecordedMpi, testing::Values("openmpi", "mpich"),
                         [](const auto& info) { return info.param; });

// Over UCX, Open MPI's own lists are empty.
TEST(RecordedRequests, AreThoseThatAreNotCompleteYet) {
  MpiJob plain(launcher("openmpi") + kOverUcx + rank_command({"openmpi", "rounds", "requests"}), 2);
  EXPECT_THAT(shell_report(plain.target())["unread"].dump(),
              HasSubstr("the recorder would show them"));

  MpiJob job(launcher("openmpi") + kOverUcx +
                 rank_command({"openmpi", "rounds", "requests", 2, kRecorded}),
             2);
  job.settle();
  const Json rank = rank_in(shell_report(job.target()), job.odd());
  Words pending;
  for (const Json& each : rank["pending"])
    pending.push_back(Json{each["kind"], each["peer"], each["tag"], each["bytes"]}.dump());
  const int tag = job.said(0, "tag");
  EXPECT_THAT(pending,
              UnorderedElementsAre(Json({"receive", job.after_odd(), tag, 4}).dump(),
                                   Json({"send", job.after_odd(), tag + 1, 1 << 20}).dump()));
  EXPECT_EQ(rank["threads"][0]["mpi"]["transfers"].size(), 2U);
}

TEST(OpenMpiOverUcx, ABlockingReceiveNeedsNoRecorder) {
  for (const char* mode : {"ring", "split-ring", "wildcard"}) {
    MpiJob job(launcher("openmpi") + kOverUcx + rank_command({"openmpi", "messages", mode}), 2);
    job.settle();
    const Json report = shell_report(job.target());
    EXPECT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1]")) << mode;
    for (const int rank : {0, 1}) {
      const Json call = rank_in(report, rank)["threads"][0]["mpi"];
      EXPECT_EQ(call["peer"], as_reported(job.said(rank, "peer"))) << mode;
      EXPECT_EQ(call["tag"], as_reported(job.said(rank, "tag"))) << mode;
    }
  }
}

TEST(SameCollective, UnlikeDatatypesLeaveEveryRankReceiving) {
  MpiJob job({"openmpi", "rounds", "types", 2});
  job.settle();
  EXPECT_THAT(causes_in(shell_report(job.target())), ElementsAre("collective-mismatch [0,1]"));
}

}  // namespace
}  // namespace mpiwhy::test
