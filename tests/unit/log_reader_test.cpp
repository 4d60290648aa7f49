// The facts that the log reader takes from a text, before any rule sees them.
#include <gmock/gmock.h>

#include "support/pasted.h"
#include "unit/logged_job.h"

namespace mpiwhy {
namespace {

using Kind = LogClue::Kind;

std::vector<Snapshot> processes_in(const std::string& log) { return logged_job(log).processes; }

LogFacts facts_in(const std::string& log) { return *processes_in(log).at(0).log; }

std::string clue_in(const std::string& log, Kind kind) {
  const LogFacts facts = facts_in(log);
  return facts.clue(kind) != nullptr ? facts.clue(kind)->line : "none";
}

TEST(LogReader, ATimeLimitIsAlsoACancellation) {
  const std::string slurm = "JOB 77 ON n1 CANCELLED AT 2026-03-01T10:00:01 DUE TO TIME LIMIT";
  const std::string pbs = "job killed: walltime 3620 exceeded limit 3600";
  for (const Kind kind : {Kind::kCancelled, Kind::kTimeLimit}) {
    EXPECT_EQ(clue_in("slurmstepd: error: *** " + slurm + " ***\n", kind), slurm);
    EXPECT_EQ(clue_in("=>> PBS: " + pbs + "\n", kind), pbs);
  }
  const std::string line = "slurmstepd: error: *** " + slurm + " ***\n";
  for (const auto& [form, log] : test::pasted_forms(line + line))
    EXPECT_NE(clue_in(log, Kind::kTimeLimit), "none") << form;
}

TEST(LogReader, OtherCancellationsAreNoTimeLimit) {
  for (const std::string reason : {"", " DUE TO PREEMPTION"}) {
    const std::string words = "STEP 77.0 ON n1 CANCELLED AT 2026-03-01T10:00:01" + reason;
    const std::string log = "TIME LIMIT is 60\nslurmstepd: error: *** " + words + " ***\n";
    EXPECT_EQ(clue_in(log, Kind::kCancelled), words);
    EXPECT_EQ(clue_in(log, Kind::kTimeLimit), "none");
  }
}

TEST(LogReader, APatternTellsApartLinesThatDifferOnlyInDigits) {
  const std::string crash = "[n1:00010] Signal: Segmentation fault (11)\n";
  const std::string efault = "Read -1, expected 4000, errno = 14";
  const std::string other = "Read -1, expected 4000, errno = 38";
  EXPECT_EQ(clue_in(other + "\n" + crash, Kind::kKernelCopyFailed), "none");
  EXPECT_EQ(clue_in(other + "\n" + efault + "\n" + crash, Kind::kKernelCopyFailed), efault);
  std::string much_later = efault + "\n";
  for (int i = 0; i < 300; ++i) much_later += "step\n";
  EXPECT_EQ(clue_in(much_later + other + "\n" + crash, Kind::kKernelCopyFailed), efault);
}

TEST(LogReader, AHexadecimalNumberDiffersFromAProduct) {
  const auto processes = processes_in(
      "[n1:00010] Signal: Segmentation fault (11)\n[n1:00010] Failing at address: 2x28\n"
      "[n1:00010] Failing at address: 0x28\n");
  ASSERT_EQ(processes.size(), 1);
  ASSERT_TRUE(processes[0].crash);
  EXPECT_EQ(processes[0].crash->address, Address(0x28));
}

TEST(LogReader, ALogThatParsesIsNotUnwrapped) {
  // The two longest lines have one width, and lower case follows each, as after wrapping.
  EXPECT_EQ(facts_in("the mesh has 1000 cells, and is read from a file on disk\n"
                     "solving\n"
                     "Fortran runtime error: End of file while reading the run\n"
                     "cleaning up\n")
                .message,
            "Fortran runtime error: End of file while reading the run");
}

TEST(LogReader, TheLongestLineDoesNotTakeInTheNext) {
  const std::string next = "Detected 1 oom_kill event";
  EXPECT_EQ(clue_in("srun: error: n1: task 1: Segmentation fault (core dumped)\n" + next + "\n",
                    Kind::kOomKill),
            next);
}

TEST(LogReader, Utf16MayHoldAnyCharacter) {
  std::u16string text = u"\ufeff";
  for (int i = 0; i < 30000; ++i) text += u"step \U0001F680\n";
  text += u"Fortran runtime error: no file caf\u00e9.dat\n";
  const std::string little(reinterpret_cast<const char*>(text.data()), 2 * text.size());
  std::string big = little;
  swab(little.data(), big.data(), std::ssize(little));
  for (const std::string& log : {little, big, little + "x"})
    EXPECT_EQ(facts_in(log).message, "Fortran runtime error: no file caf\u00e9.dat");
}

TEST(LogReader, UcxNamesCodeWithoutLinesAfterTheNearestSymbol) {
  const std::string start =
      "[n1:466  :0:470] Caught signal 11 (Segmentation fault: address not mapped to object at "
      "address 0x8)\n 0 0x0000000000012ce0 __funlockfile()  :0\n";
  EXPECT_THAT(facts_in(start + " 1 0x000000000018b8f5 solve()  ???:0\n").notes,
              testing::ElementsAre(testing::StartsWith("solve may be only the nearest name")));
  EXPECT_THAT(facts_in(start + " 1 0x000000000018b8f5 solve()  /src/solve.c:7\n").notes,
              testing::IsEmpty());
}

TEST(LogReader, AProgramsMessageDoesNotSayHowItEnded) {
  for (const std::string message : {"exiting early", "Out Of Memory."})
    EXPECT_FALSE(processes_in("Fatal error:\n" + message + "\n").at(0).exit) << message;
}

}  // namespace
}  // namespace mpiwhy
