// Ranks that wait for a lock on a file, or for a pipe.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class FileWaits : public testing::Test {
 protected:
  // The MPIs take turns.
  Json report_on(const std::string& mode, bool has_worker = false) {
    const std::string mpi = mode.size() % 2 == 0 ? "openmpi" : "mpich";
    job_.emplace(launcher(mpi) + Words{"-n", "3", sample("files." + mpi), mode, seed()}, 3);
    job_->settle(has_worker ? std::optional(job_->odd()) : std::nullopt);
    return report_checked_against_snapshot(job_->target());
  }

  std::string cycle() const { return finding("mpi-deadlock", {job_->odd(), job_->after_odd()}); }

  // The text of the only finding, which must call that rank a straggler.
  static std::string straggler_in(const Json& report, int rank) {
    EXPECT_THAT(finding_names(report), ElementsAre("straggler hazard"));
    EXPECT_EQ(report["findings"].at(0)["ranks"], Json({rank}));
    return text_of(report["findings"][0]);
  }

  std::optional<MpiJob> job_;
};

TEST_F(FileWaits, ALockOfEachKindThatIsHeldIntoABarrierIsADeadlock) {
  for (const std::string mode : {"record", "from-end", "open-file", "flock"}) {
    SCOPED_TRACE(mode);
    const Json report = report_on(mode);
    ASSERT_THAT(causes_in(report), ElementsAre(cycle())) << report["findings"];
    const int holder = job_->odd();
    EXPECT_EQ(report["findings"][0]["certainty"], "proved");
    EXPECT_THAT(
        text_of(report["findings"][0]),
        AllOf(HasSubstr("results.db before MPI_Barrier"),
              HasSubstr(mode == "flock" ? "an exclusive lock" : "a write lock on bytes 0-99"),
              HasSubstr(fmt::format("held by rank {} (pid {})", holder, job_->pid(holder)))));
    EXPECT_EQ(rank_in(report, job_->after_odd())["threads"][0]["wait"]["holders"],
              Json::array({{{"pid", job_->pid(holder)}, {"rank", holder}}}));
    if (mode == "flock") expect_fits_schema({report});
  }
}

TEST_F(FileWaits, SoAreTwoLocksInOppositeOrderAndAFifoThatIsNeverWritten) {
  const Json locks = report_on("opposite-order");
  EXPECT_THAT(causes_in(locks), ElementsAre(cycle()));
  EXPECT_THAT(text_of(locks["findings"].at(0)), HasSubstr("in one order"));
  const Json fifo = report_on("fifo");
  EXPECT_THAT(causes_in(fifo), ElementsAre(cycle()));
  EXPECT_EQ(fifo["findings"].at(0)["certainty"], "likely");
}

TEST_F(FileWaits, ALockThatTheRankHoldsItselfIsItsOwnDeadlock) {
  const Json report = report_on("twice");
  EXPECT_THAT(causes_in(report), ElementsAre(finding("thread-deadlock", {job_->odd()})));
  EXPECT_THAT(text_of(report["findings"].at(0)), HasSubstr("through another descriptor"));
}

TEST_F(FileWaits, ASlowHolderIsTheStragglerAndItsWaiterIsNot) {
  const Json report = report_on("holder-sleeps");
  EXPECT_THAT(straggler_in(report, job_->odd()), HasSubstr("sleeps in"));
  EXPECT_THAT(shell(job_->target()).output,
              HasSubstr(fmt::format("Rank {} waits in fcntl() for rank {}.", job_->after_odd(),
                                    job_->odd())));
}

TEST_F(FileWaits, AHolderWithAnotherThreadAtWorkIsNoCause) {
  EXPECT_THAT(causes_in(report_on("helper-holds", true)), IsEmpty());
}

TEST_F(FileWaits, ALockOnOtherBytesIsNotTheOneThatIsAwaited) {
  const Json report = report_on("other-bytes");
  EXPECT_THAT(straggler_in(report, job_->after_odd()),
              HasSubstr(fmt::format("held by pid {} (files.", job_->said(job_->odd(), "child"))));
}

TEST_F(FileWaits, APipeWithNobodyElseAtItsOtherEndIsExplained) {
  const Json fifo = report_on("no-writer");
  EXPECT_THAT(straggler_in(fifo, job_->odd()),
              HasSubstr("samples.fifo, a FIFO that no process has open for writing"));
  const Json pipe = report_on("own-pipe");
  EXPECT_THAT(straggler_in(pipe, job_->odd()), HasSubstr("Close this process's own copy"));
}

TEST_F(FileWaits, AChildThatIsBlockedOnItsParentsPipeIsADeadlock) {
  for (const auto& [mode, words] :
       {std::pair{"child-writes", "(seq), which is blocked on the full"},
        {"child-errors", "(seq), which is blocked on the full"},
        {"child-reads", "(cat), which is blocked on the empty"}}) {
    const Json report = report_on(mode);
    EXPECT_THAT(causes_in(report), ElementsAre(finding("thread-deadlock", {job_->odd()})));
    EXPECT_THAT(text_of(report["findings"].at(0)), HasSubstr(words));
  }
}

TEST_F(FileWaits, AProgramThatInheritedTheLockIsTracedToItsRank) {
  const Json report = report_on("inherited");
  EXPECT_THAT(
      straggler_in(report, job_->after_odd()),
      AllOf(HasSubstr(fmt::format("which rank {} started", job_->odd())), HasSubstr("O_CLOEXEC")));
}

TEST_F(FileWaits, AChildThatIsOnlySlowIsNamed) {
  const Json report = report_on("child-sleeps");
  EXPECT_THAT(straggler_in(report, job_->odd()),
              AllOf(HasSubstr("a wait for a child process"), HasSubstr("(sleep)")));
}

TEST_F(FileWaits, ALibrarysLoopForALockThatIsHeldIntoABarrierIsADeadlock) {
  for (const auto& [mode, fix] : {std::pair{"filelock", "cache.lock before MPI_Barrier"},
                                  {"sqlite", "Commit or roll back"}}) {
    MpiJob job(launcher("openmpi") + Words{"-n", "2", "/usr/bin/python3",
                                           source_path("samples/languages/cache.py"), mode},
               2);
    job.settle(1);
    const Json report = shell_report(job.target());
    ASSERT_THAT(causes_in(report), ElementsAre("mpi-deadlock [0,1]")) << report["findings"];
    EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(fix));
  }
}

std::string sleep_between_tries(const Program& waiter) {
  std::string text;
  wait_until("its sleep between two tries", [&] {
    text = shell_report(
               {"--only", "-p", std::to_string(waiter.pid())})["ranks"][0]["threads"][0]["wait"]
               .dump();
    return text.find("nanosleep") != std::string::npos;
  });
  return text;
}

TEST_F(FileWaits, AnotherProgramThatHoldsADatabaseIsNamed) {
  const Scratch folder;
  const Words script = {
      "/usr/bin/python3", "-uc",
      "import sqlite3, sys, time; db = sqlite3.connect(sys.argv[1], timeout=200); print('open'); "
      "db.execute('BEGIN EXCLUSIVE'); print('locked'); time.sleep(200)",
      folder / "results.db"};
  Program holder({script});
  holder.wait_for("locked");
  Program waiter({script});
  waiter.wait_for("open");
  EXPECT_THAT(sleep_between_tries(waiter),
              AllOf(HasSubstr("results.db"), HasSubstr(fmt::format("\"pid\":{}", holder.pid()))));
}

// Each new tmpfs numbers its files from the same start.
TEST_F(FileWaits, ALockOnTheSameInodeOfAnotherDeviceIsNotTheOneThatIsPolled) {
  const Scratch folder;
  const std::string script = R"(
import fcntl, os, sqlite3, subprocess, sys
os.chdir(sys.argv[1])
for each in "ab":
    os.mkdir(each)
    subprocess.run(["mount", "-t", "tmpfs", "none", each], check=True)
unlocked = open("a/unlocked", "w")
holder = subprocess.Popen([sys.executable, "-uc", """
import fcntl, sqlite3
other = open("b/other", "w")
fcntl.lockf(other, fcntl.LOCK_EX)
database = sqlite3.connect("results.db")
database.execute("BEGIN EXCLUSIVE")
print()
open(0).read()
"""], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
holder.stdout.readline()
assert os.stat("a/unlocked").st_ino == os.stat("b/other").st_ino
print("open")
sqlite3.connect("results.db", timeout=200).execute("BEGIN EXCLUSIVE")
)";
  Program waiter(
      {{"unshare", "--map-root-user", "--mount", "/usr/bin/python3", "-uc", script, folder / "."}});
  waiter.wait_for("open");
  EXPECT_THAT(sleep_between_tries(waiter), HasSubstr("results.db"));
}

TEST_F(FileWaits, ForAnyOtherLoopTheLockIsOnlyMentioned) {
  const Json report = report_on("tries");
  EXPECT_THAT(straggler_in(report, job_->after_odd()),
              HasSubstr(fmt::format("rank {} holds a lock on", job_->odd())));
}

TEST_F(FileWaits, ARankThatSkipsACollectiveWriteIsBlamed) {
  MpiJob job({"openmpi", "collectives", "write", 3});
  job.settle();
  const Json report = shell_report(job.target());
  ASSERT_THAT(causes_in(report), ElementsAre(finding("collective-mismatch", {job.odd()})))
      << report["findings"];
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("Call MPI_File_write_at_all in every"));
}

TEST_F(FileWaits, RanksThatTakeTurnsGetNoCause) {
  const MpiJob job(launcher("openmpi") + Words{"-n", "3", sample("files.openmpi"), "turns"}, 3);
  for (int look = 0; look < 4; ++look)
    EXPECT_THAT(causes_in(shell_report(job.target())), IsEmpty());
}

TEST_F(FileWaits, RunReportsACycleInWhichNoRankIsInMpi) {
  const auto [outcome, report] =
      run_watched({"--hang-after", "1"},
                  launcher("mpich") + Words{"-n", "2", sample("files.mpich"), "opposite-order"});
  ASSERT_TRUE(report.is_object()) << outcome.both();
  EXPECT_THAT(causes_in(report), ElementsAre(finding("mpi-deadlock", {0, 1})));
}

}  // namespace
}  // namespace mpiwhy::test
