// The hang rules on snapshots: mostly the states that look like a deadlock, and are none.
#include <gmock/gmock.h>

#include "base/rank_set.h"
#include "diagnose/diagnose.h"

namespace mpiwhy {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Operation collective(const std::string& name, CallKind kind = CallKind::kBarrier) {
  Operation call{name, kind};
  call.communicator = std::make_shared<const Communicator>(Communicator{"MPI_COMM_WORLD", true});
  return call;
}

Operation transfer(Transfer::Kind kind, std::optional<int> peer, int tag = 1) {
  Operation call =
      collective(kind == Transfer::Kind::kSend ? "MPI_Send" : "MPI_Recv", CallKind::kPointToPoint);
  call.transfers = call.outstanding = {{kind, peer, tag, call.communicator}};
  return call;
}
Operation receive(std::optional<int> peer) { return transfer(Transfer::Kind::kReceive, peer); }

// A rank without a call computes.
Diagnosis job_of(const std::vector<std::optional<Operation>>& calls) {
  Diagnosis job;
  for (const auto& call : calls) {
    Snapshot& process = job.processes.emplace_back();
    process.rank = job.processes.size() - 1;
    process.size = calls.size();
    process.pid = 100 + *process.rank;
    process.samples = 4;
    process.mpi = MpiState{false};
    process.threads.push_back({process.pid, std::nullopt, {Frame()}});
    process.threads[0].mpi = call;
    process.threads[0].progress.witness = Witness::kReturnCounter;
  }
  return job;
}

std::vector<std::string> findings_for(Diagnosis job) {
  job = diagnose(job);
  std::vector<std::string> names;
  names.reserve(job.findings.size());
  for (const Finding& each : job.findings) {
    names.push_back(
        fmt::format("{} {} {} {}", each.id, each.severity == Severity::kCause ? "cause" : "hazard",
                    name_of(each.certainty), RankSet::of(job.ranks_to_blame(each)).text()));
  }
  return names;
}

TEST(HangRules, RootsThatDifferAreTheCauseThoughSomeRanksHaveGotThrough) {
  Operation right = collective("MPI_Bcast", CallKind::kCollective);
  right.has_root = true;
  right.root = 0;
  right.count = 10;
  Operation wrong = right;
  wrong.root = 1;
  EXPECT_THAT(findings_for(job_of({right, collective("MPI_Barrier"), wrong, right})),
              ElementsAre("collective-mismatch cause likely 2"));
  // Rank 1 may have been the root, with rank 0 as the odd one.
  EXPECT_THAT(findings_for(job_of({right, collective("MPI_Barrier"), wrong})),
              ElementsAre("collective-mismatch cause likely 0,2"));
  // As the root, it would have sent to rank 2.
  wrong.internal_peers = {1};
  EXPECT_THAT(findings_for(job_of({right, collective("MPI_Barrier"), wrong})),
              ElementsAre("collective-mismatch cause likely 2"));
}

TEST(HangRules, OnlyACallWithACountIsToldToGiveZero) {
  const auto fix_for = [](const Operation& call, const std::string& closing) {
    const Diagnosis job =
        diagnose(job_of({call, collective(closing, CallKind::kCollective), call}));
    return job.findings.at(0).fix.at(0);
  };
  Operation write = collective("MPI_File_write_all", CallKind::kCollective);
  write.count = 8;
  EXPECT_THAT(fix_for(write, "MPI_File_close"), testing::EndsWith("its count may be 0."));
  EXPECT_THAT(fix_for(collective("MPI_Win_fence", CallKind::kCollective), "MPI_Win_free"),
              testing::EndsWith("nothing to transfer."));
}

// Test doubles of what a reader of NCCL would give: no thread is inside the operation.
TEST(HangRules, RanksInDifferentOperationsOfAnotherRuntimeAreAMismatch) {
  const auto waiting_for = [](const std::vector<std::string>& names) {
    Diagnosis job = job_of({names.size(), std::nullopt});
    for (Snapshot& process : job.processes) {
      process.operations = {collective(names[*process.rank])};
      process.operations[0].runtime = "NCCL";
      process.threads[0].wait = Wait{Wait::Kind::kCuda};
    }
    return job;
  };
  EXPECT_THAT(findings_for(waiting_for({"allreduce", "allreduce", "allgather"})),
              ElementsAre("collective-mismatch cause proved 2"));
  EXPECT_THAT(findings_for(waiting_for({"allreduce", "allreduce", "allreduce"})),
              testing::IsEmpty());
}

// A test double of a shared file system: each node sees only its own ranks' locks.
TEST(HangRules, ALockThatARankHoldsOnAnotherNodeClosesACycle) {
  const FileLock wanted{FileLock::Kind::kPosix, true, 0, 99, 4711, "/scratch/results.db"};
  const auto holding = [&](const FileLock& held) {
    Diagnosis job = job_of({collective("MPI_Barrier"), std::nullopt});
    job.processes[0].host = "node07";
    job.processes[0].file_locks = {held};
    job.processes[1].host = "node08";
    job.processes[1].threads[0].wait =
        Wait{.system_call = "fcntl",
             .file = wanted.path,
             .on_file = FileWait{FileWait::Kind::kLock, wanted, true}};
    return findings_for(job);
  };
  EXPECT_THAT(holding(wanted), ElementsAre("mpi-deadlock cause likely 0-1"));
  FileLock other_bytes = wanted;
  other_bytes.first = 100;
  other_bytes.last.reset();
  FileLock other_file = wanted;
  ++other_file.inode;
  FileLock other_kind = wanted;
  other_kind.kind = FileLock::Kind::kFlock;
  for (const FileLock& each : {other_bytes, other_file, other_kind})
    EXPECT_THAT(holding(each), ElementsAre("straggler hazard proved 1"));
}

TEST(HangRules, OfACycleTheRankThatStandsAloneIsShown) {
  const Operation barrier = collective("MPI_Barrier");
  const Diagnosis job = diagnose(job_of({barrier, barrier, receive(0)}));
  EXPECT_THAT(job.findings.at(0).processes, ElementsAre(2, 0));
  EXPECT_THAT(job.findings[0].fix, ElementsAre(testing::HasSubstr("gone on to a collective")));
}

TEST(HangRules, TheOneStrayAmongManyMessagesIsFound) {
  Diagnosis job = job_of({transfer(Transfer::Kind::kReceive, 1, 5000), receive(0)});
  const CommunicatorPointer world = job.processes[0].threads[0].mpi->communicator;
  for (int tag = 2; tag < 1000; ++tag) {
    job.processes[1].mpi->pending.push_back({Transfer::Kind::kSend, 0, tag, world});
    if (tag != 700)
      job.processes[0].mpi->pending.push_back(
          {Transfer::Kind::kReceive, tag % 2 == 0 ? 1 : kAny, tag, world});
  }
  job = diagnose(job);
  ASSERT_EQ(job.findings.at(0).id, "message-mismatch");
  EXPECT_THAT(job.findings[0].evidence.at(0), testing::HasSubstr("has tag 700"));
}

TEST(HangRules, ACycleIsProvedOnlyBySeveralSamples) {
  Diagnosis job = job_of({receive(1), receive(0), receive(0)});
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause proved 0-1"));
  job.processes[0].samples = 1;
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause likely 0-1"));
}

TEST(HangRules, EqualSamplesProveNothingWithoutAWitness) {
  Diagnosis job = job_of({receive(1), receive(0)});
  ThreadProgress& progress = job.processes[1].threads[0].progress;
  progress.witness = Witness::kNone;
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause likely 0-1"));
  progress.may_have_moved = true;
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock hazard possible 0-1"));
  progress = {Witness::kReturnCounter};
  progress.was_starved = true;
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock hazard possible 0-1"));
}

TEST(HangRules, NodesThatWereWatchedInTurnProveNoCycle) {
  Diagnosis job = job_of({receive(1), receive(0)});
  job.processes[0].observation = Observation{10, 11};
  job.processes[1].observation = Observation{10.5, 11.5};
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause proved 0-1"));
  job.processes[1].observation = Observation{12, 13};
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause likely 0-1"));
}

TEST(HangRules, AMessageThatTcpHasYetToDeliverMayEndTheWait) {
  Diagnosis job = job_of({receive(1), receive(0)});
  job.processes[0].observation.emplace().has_unsent_bytes = true;
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock hazard possible 0-1"));
}

TEST(HangRules, ARankThatWritesAFileInACollectiveWaitsForNoRank) {
  Diagnosis job =
      job_of({collective("MPI_File_sync", CallKind::kCollective), collective("MPI_Barrier")});
  Wait& wait = job.processes[0].threads[0].wait.emplace();
  wait.system_call = "fsync";
  wait.file = "/scratch/field.dat";
  EXPECT_THAT(findings_for(job), ElementsAre("straggler hazard proved 0"));
}

TEST(HangRules, ARankThatArrivesDuringTheLookIsNoStraggler) {
  Diagnosis job = job_of({collective("MPI_Barrier"), std::nullopt, std::nullopt});
  Thread& late = job.processes[1].threads[0];
  late.moved = late.progress.made_call = true;
  late.progress.last_call = "MPI_Barrier";
  EXPECT_THAT(findings_for(job), ElementsAre("straggler hazard proved 2"));
}

TEST(HangRules, NobodyGetsThroughABroadcastThatItsRootHasNotMade) {
  Operation odd = collective("MPI_Bcast", CallKind::kCollective);
  odd.root = 0;
  odd.count = 1;
  odd.internal_peers = {0};
  const Operation barrier = collective("MPI_Barrier");
  EXPECT_THAT(findings_for(job_of({barrier, barrier, barrier, odd})),
              ElementsAre("collective-mismatch cause proved 3"));
  odd.internal_peers = {1};
  EXPECT_THAT(findings_for(job_of({barrier, barrier, barrier, odd})),
              ElementsAre("collective-mismatch cause likely 1,3"));
}

TEST(HangRules, ARankInMpiThatIsSeenOnceOnlyPossiblyHoldsUpOthers) {
  Diagnosis job = job_of({receive(1), Operation{"MPI_Send", CallKind::kPointToPoint}});
  for (Snapshot& each : job.processes) each.samples = 1;
  EXPECT_THAT(findings_for(job), ElementsAre("straggler hazard possible 1"));
}

TEST(HangRules, AGuessedEdgeProvesNothing) {
  EXPECT_THAT(findings_for(job_of({receive(1), receive(std::nullopt)})),
              ElementsAre("mpi-deadlock hazard possible 0-1"));
}

TEST(HangRules, ASendAndItsReceiveAreALongTransfer) {
  EXPECT_THAT(findings_for(job_of({receive(1), transfer(Transfer::Kind::kSend, 0)})), IsEmpty());
  EXPECT_THAT(findings_for(job_of({receive(1), transfer(Transfer::Kind::kSend, 0, 2)})),
              ElementsAre("message-mismatch cause proved 0-1"));
}

TEST(HangRules, AWildcardMayYetHearFromARankThatComputes) {
  EXPECT_THAT(findings_for(job_of({receive(kAny), receive(0), std::nullopt})),
              ElementsAre("straggler hazard proved 2"));
}

TEST(HangRules, ARankMayBeOneCollectiveAhead) {
  const Operation reduce = collective("MPI_Reduce", CallKind::kCollective);
  EXPECT_THAT(findings_for(job_of({reduce, collective("MPI_Barrier"), std::nullopt})),
              ElementsAre("straggler hazard proved 2"));
}

TEST(HangRules, SomeMayHaveLeftABarrierThatAStoppedRankIsIn) {
  Diagnosis job =
      job_of({collective("MPI_Barrier"), collective("MPI_Allreduce"), collective("MPI_Barrier")});
  job.processes[2].run_state = RunState::kStopped;
  EXPECT_THAT(findings_for(job), ElementsAre("straggler cause proved 2"));
}

TEST(HangRules, ACollectiveThatMovesDataMayHaveBeenLeftBySome) {
  Operation root = collective("MPI_Bcast", CallKind::kCollective);
  Operation leaf = root;
  root.internal_peers = {1};
  leaf.internal_peers = {0};
  EXPECT_THAT(findings_for(job_of({root, leaf, collective("MPI_Barrier")})),
              testing::Not(testing::Contains(testing::HasSubstr("cause"))));
  root.internal_peers = {2};
  EXPECT_THAT(findings_for(job_of({root, leaf, collective("MPI_Barrier")})),
              ElementsAre("collective-mismatch cause proved 2"));
}

TEST(HangRules, APollMayGiveUpAndASleeperMaySend) {
  Diagnosis job = job_of({receive(1), receive(0)});
  job.processes[1].threads[0].mpi->polls = true;
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock hazard possible 0-1"));
  job.processes[1].threads[0].mpi->polls = false;
  job.processes[1].mpi->thread_multiple = true;
  job.processes[1].threads.push_back({777, std::nullopt, {Frame()}});
  job.processes[1].threads[1].wait.emplace();
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock hazard possible 0-1"));
}

TEST(HangRules, ALoneThreadThatWaitsForReadersWaitsForItself) {
  Diagnosis job = job_of({receive(1), std::nullopt});
  job.processes[1].threads[0].wait = Wait{Wait::Kind::kRwlock};
  EXPECT_THAT(findings_for(job), ElementsAre("thread-deadlock cause likely 1"));
}

TEST(HangRules, AllInOneCollectiveIsNoCause) {
  EXPECT_THAT(findings_for(job_of({collective("MPI_Barrier"), collective("MPI_Barrier")})),
              IsEmpty());
}

TEST(HangRules, BetweenEqualsTheRankThatFinalizesIsTheOddOne) {
  const Operation finalize = collective("MPI_Finalize", CallKind::kFinalize);
  EXPECT_THAT(findings_for(job_of({finalize, collective("MPI_Barrier")})),
              ElementsAre("collective-mismatch cause proved 0"));
  EXPECT_THAT(findings_for(job_of({collective("MPI_Allreduce"), collective("MPI_Barrier")})),
              ElementsAre("collective-mismatch cause proved 0-1"));
}

TEST(HangRules, AnotherThreadMayStillSendUnderThreadMultiple) {
  Diagnosis job = job_of({receive(1), receive(0)});
  job.processes[1].threads.push_back({777, std::nullopt, {Frame()}});
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause proved 0-1"));
  job.processes[1].mpi->thread_multiple = true;
  EXPECT_THAT(findings_for(job), testing::Not(testing::Contains(testing::HasSubstr("cause"))));
  job.processes[1].threads[1].wait = Wait{Wait::Kind::kCondition};
  EXPECT_THAT(findings_for(job), ElementsAre("mpi-deadlock cause likely 0-1"));
}

TEST(HangRules, AWaitWithoutAnOwnerOrWithATimeoutIsNoDeadlock) {
  Diagnosis job = job_of({receive(1), std::nullopt});
  Wait& wait = job.processes[1].threads[0].wait.emplace(Wait{Wait::Kind::kCondition});
  EXPECT_THAT(findings_for(job), ElementsAre("straggler hazard proved 1"));
  wait = {Wait::Kind::kMutex, Address(8), std::nullopt, job.processes[1].pid};
  EXPECT_THAT(findings_for(job), ElementsAre("thread-deadlock cause proved 1"));
  wait.timed = true;
  EXPECT_THAT(findings_for(job), ElementsAre("straggler hazard proved 1"));
}

TEST(HangRules, ARankThatHasEndedIsACauseOnlyIfItIsNeeded) {
  Diagnosis job = job_of({receive(1), std::nullopt, std::nullopt});
  job.processes.pop_back();
  job.absent = {{2, AbsentRank::Fate::kGone, "has ended"}};
  EXPECT_THAT(findings_for(job), ElementsAre("straggler hazard proved 1"));
  job.processes[0].threads[0].mpi = receive(2);
  EXPECT_THAT(findings_for(job), ElementsAre("rank-died cause proved 2"));
  job.absent[0].fate = AbsentRank::Fate::kUnread;
  EXPECT_THAT(findings_for(job), IsEmpty());
}

}  // namespace
}  // namespace mpiwhy
