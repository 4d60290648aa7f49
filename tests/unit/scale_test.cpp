// Large synthetic jobs: the right ranks are blamed, and the text still fits one screen.
#include <gmock/gmock.h>

#include "base/rank_set.h"
#include "diagnose/cuda/node_use.h"
#include "diagnose/diagnose.h"
#include "report/html/html.h"
#include "report/report.h"
#include "report/views/wait_picture.h"
#include "snapshot/communicator_pool.h"
#include "store/snapshot_file.h"
#include "synthetic_job.h"

namespace mpiwhy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr int kRanks = 4000;
constexpr TextStyle kScreen = {false, 100, false};
constexpr std::ptrdiff_t kScreenLines = 40;

Diagnosis diagnosed(std::string_view shape, int size = kRanks) {
  Diagnosis job{synthetic_job(shape, size)};
  return diagnose(std::move(job));
}

std::ptrdiff_t lines_in(const std::string& text) {
  return std::count(text.begin(), text.end(), '\n');
}

TEST(Scale, EachShapeGetsItsFindingOnOneScreen) {
  const std::string odd = std::to_string(odd_rank_of(kRanks));
  const std::map<std::string_view, std::string> expected = {
      {"ring", "mpi-deadlock 0-3999"},
      {"straggler", "straggler " + odd},
      {"pairs", "mpi-deadlock 0-3999"},
      {"all-for-one", "straggler 0"},
      {"chain", "straggler 0"},
      {"alternate", "straggler 1,3,5,...,3999 (2000 in all)"},
      {"wildcards", "mpi-deadlock 0-3999"},
      {"mismatch", "collective-mismatch " + odd},
      {"rows", "straggler 0,16,32,...,3984 (250 in all)"},
      {"halves", "straggler 0,2000"},
      {"strides", "straggler 0-1"},
      {"gather", "message-mismatch 0-3999"},
      {"roots", "collective-mismatch 0-3999"},
      {"crashes", "null-dereference 0-3999"},
      {"locks", "thread-deadlock 0-3999"},
      {"gpus", "straggler " + odd},
      {"hostless", "straggler " + odd}};
  for (const std::string_view shape : synthetic_shapes()) {
    SCOPED_TRACE(shape);
    const Diagnosis job = diagnosed(shape);
    const Finding& first = job.findings.at(0);
    EXPECT_EQ(std::string(first.id) + " " + RankSet::of(job.ranks_to_blame(first)).brief(),
              expected.at(shape));
    for (const std::string& text : {render_why(job, kScreen), render_ranks(job, kScreen)}) {
      EXPECT_LE(lines_in(text), kScreenLines) << text;
      // A list of ranks is one word, which no wrapping would count as lines.
      EXPECT_LE(text.size(), kScreenLines * kScreen.width) << text;
    }
    EXPECT_LT(render_html(job).size(), 600'000);
  }
}

TEST(Scale, LinesThatDifferOnlyInNumbersAreFoldedUnlessAllAreAskedFor) {
  const Diagnosis job = diagnosed("ring", 100);
  const std::string text = render_ranks(job, {});
  EXPECT_THAT(text,
              HasSubstr("[0-99] alike but for the numbers; rank 0: is in MPI_Recv from rank 99"));
  EXPECT_THAT(text,
              HasSubstr("Ranks 0-99 wait in MPI_Recv: rank 0 for rank 99, rank 1 for rank 0"));
  const std::string all = render_ranks(job, {false, 0, true});
  EXPECT_THAT(all, HasSubstr("[57] is in MPI_Recv from rank 56"));
  EXPECT_THAT(all, HasSubstr("Rank 57 waits in MPI_Recv for rank 56."));
}

TEST(Scale, AThousandUnlikeStacksLeaveTheCommonestInSight) {
  Diagnosis job{synthetic_job("alternate", kRanks)};
  for (int rank = 1; rank < kRanks; rank += 4)
    job.processes[rank].threads[0].frames.edit()[1].function = fmt::format("task_{}()", rank);
  job = diagnose(job);
  const std::string text = render_ranks(job, kScreen);
  EXPECT_LE(lines_in(text), kScreenLines) << text;
  EXPECT_THAT(text, HasSubstr("[1] task_1()"));
  EXPECT_THAT(text, HasSubstr("998 more branches"));
  EXPECT_THAT(text, HasSubstr("Solver::residual() at solver.cpp:131"));
}

TEST(Scale, ListsThatLookAlikeWhenCutAreStillToldApart) {
  Diagnosis job{synthetic_job("alternate", 40)};
  for (const int rank : {0, 2}) {
    Operation& call = *job.processes[rank].threads[0].mpi;
    call = {"MPI_Waitall", CallKind::kWaitAll};
    for (int peer = 1; peer < 40; peer += 2) {
      if (peer != 21 + rank) call.outstanding.push_back({Transfer::Kind::kReceive, peer});
    }
  }
  job = diagnose(job);
  const std::vector<RankWait>& waits = job.waits.ranks;
  ASSERT_EQ(waits.size(), 3);
  EXPECT_EQ(ranks_in_words(waits[1].awaited), ranks_in_words(waits[2].awaited));
  EXPECT_NE(waits[1].awaited, waits[2].awaited);
}

const CommunicatorPointer& communicator_of(const Diagnosis& job, int rank) {
  return job.processes.at(rank).threads.at(0).mpi->communicator;
}

TEST(Scale, ALargeCommunicatorIsSavedAndOpenedOnce) {
  Diagnosis job{synthetic_job("strides", 400)};
  for (Snapshot& process : job.processes) {  // As when each is read from a core of its own.
    each_communicator(
        process, [](CommunicatorPointer& each) { each = std::make_shared<Communicator>(*each); });
  }
  const std::string saved = encode_job(job);
  EXPECT_EQ(saved.find(",394,396,398]"), saved.rfind(",394,396,398]"));
  const Diagnosis opened{decode_job(saved, "saved")};
  EXPECT_EQ(communicator_of(opened, 2)->members, communicator_of(job, 2)->members);
  EXPECT_EQ(communicator_of(opened, 2), opened.processes.at(398).mpi->pending.at(2).communicator);
  EXPECT_NE(communicator_of(opened, 2), communicator_of(opened, 3));

  share_communicators(job.processes);
  EXPECT_EQ(communicator_of(job, 2), communicator_of(job, 398));
  EXPECT_NE(communicator_of(job, 2), communicator_of(job, 3));
}

TEST(Scale, AlikeRanksOfAllNodesShareTheirModulesAndStacks) {
  SharingPool pool;
  std::set<const void*> modules;
  std::set<const void*> helper_stacks;
  std::set<Address> addresses;
  std::vector<Job> nodes;
  for_each_synthetic_node("ring", 256, [&](const Job& node) {
    for (const Snapshot& process :
         nodes.emplace_back(decode_job(encode_job(node), "node", pool)).processes) {
      modules.insert(process.modules.data());
      helper_stacks.insert(process.threads.back().frames.data());
      addresses.insert(process.address_of(process.threads.back().frames.front()));
    }
  });
  EXPECT_EQ(modules.size(), 3);  // They differ in how many slots are filled.
  EXPECT_EQ(helper_stacks.size(), 1);
  EXPECT_EQ(addresses.size(), 256);
}

TEST(Scale, ChangingOneRankLeavesThoseThatItSharesWith) {
  Job job = synthetic_job("ring", 4);
  job.processes[0].threads[1].frames.edit().clear();
  job.processes[0].threads[1].wait->timed = true;
  EXPECT_FALSE(job.processes[1].threads[1].frames.empty());
  EXPECT_FALSE(job.processes[1].threads[1].wait->timed);
}

TEST(Scale, AFrameOutsideAnyModuleKeepsItsAddressWhenSaved) {
  Job job = synthetic_job("ring", 4);
  for (Snapshot& process : job.processes)
    process.threads[0].frames.edit().front() = Frame{Address(0x7000000 + *process.rank)};
  const Job opened = decode_job(encode_job(job), "saved");
  EXPECT_EQ(describe(opened.processes.at(3).threads[0].frames.front()), "address 0x7000003");
}

TEST(Scale, ADamagedCommunicatorCostsNoRank) {
  std::string saved = encode_job(synthetic_job("strides", 40));
  saved.at(saved.find(",38]")) = '?';
  const Diagnosis opened{decode_job(saved, "saved")};
  ASSERT_EQ(opened.processes.size(), 40);
  EXPECT_EQ(communicator_of(opened, 2), nullptr);
  EXPECT_EQ(communicator_of(opened, 3)->members.size(), 20);
  EXPECT_THAT(opened.unread.at(0).reason, HasSubstr("lost a communicator"));
}

TEST(Scale, NodesWithoutNamesAreToldApartByTheirGpus) {
  const Diagnosis job = diagnosed("hostless", 64 * 70);
  const std::vector<NodeUse> nodes = gpu_use_by_node(job, job.by_job().at(0));
  ASSERT_EQ(nodes.size(), 70);
  EXPECT_EQ(nodes[1].gpus.size(), 4);
  EXPECT_EQ(RankSet::of(job.ranks_of(nodes[1].processes)).text(), "64-127");
  EXPECT_THAT(render_cuda(job, {}), HasSubstr("69 unknown hosts, with ranks 64-4479"));
}

// "A -> B", or "A => B" in a deadlock. A box that is blamed has a star.
std::vector<std::string> arrows_of(const Diagnosis& job) {
  const WaitPicture picture = picture_waits(job, rank_entries(job));
  const auto name = [&](std::size_t box) {
    return picture.boxes.at(box).who + (picture.boxes[box].is_blamed ? "*" : "");
  };
  std::vector<std::string> arrows;
  arrows.reserve(picture.arrows.size());
  for (const auto& arrow : picture.arrows)
    arrows.push_back(name(arrow.from) + (arrow.is_in_deadlock ? " => " : " -> ") + name(arrow.to));
  return arrows;
}

TEST(WaitPicture, ALongCycleKeepsItsEnds) {
  EXPECT_THAT(
      arrows_of(diagnosed("ring", 100)),
      UnorderedElementsAre("Rank 0* => Rank 99*", "Rank 99* => Rank 98*", "Rank 98* => Rank 97*",
                           "Rank 97* => Ranks 2-96*", "Ranks 2-96* => Ranks 2-96*",
                           "Ranks 2-96* => Rank 1*", "Rank 1* => Rank 0*"));
}

TEST(WaitPicture, AlikeCyclesShareTheirBoxes) {
  EXPECT_THAT(arrows_of(diagnosed("pairs", 6)),
              ElementsAre("Ranks 0,2,4* => Ranks 1,3,5*", "Ranks 1,3,5* => Ranks 0,2,4*"));
  EXPECT_THAT(
      arrows_of(diagnosed("locks", 6)),
      ElementsAre("Ranks 0-5* => 6 threads of ranks 0-5", "6 threads of ranks 0-5 => Ranks 0-5*"));
}

TEST(WaitPicture, AChainIsNoCycle) {
  EXPECT_THAT(arrows_of(diagnosed("chain", 100)),
              UnorderedElementsAre("Rank 1 -> Rank 0*", "Rank 2 -> Rank 1", "Ranks 3-99 -> Rank 2",
                                   "Ranks 3-99 -> Ranks 3-99"));
}

TEST(WaitPicture, ShowsARankThatIsGone) {
  Diagnosis job{synthetic_job("all-for-one", 4)};
  job.processes.erase(job.processes.begin());
  job.absent = {{0, AbsentRank::Fate::kGone, "has ended"}};
  job = diagnose(job);
  EXPECT_THAT(arrows_of(job), ElementsAre("Ranks 1-3 -> Rank 0*"));
  EXPECT_THAT(render_html(job), HasSubstr("Rank 0 has ended."));
}

}  // namespace
}  // namespace mpiwhy
