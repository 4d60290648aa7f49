// `mpiwhy run` behind wrappers that clear the environment or hide our folder.
#include <gmock/gmock.h>

#include <filesystem>

#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Leaves MPI what it needs to reach its launcher. Open MPI's rank variables are not among those.
const Words kOnlyPmi = {
    "sh", "-c", R"x(exec env -i $(env | grep -E '^(PMIX?_|OMPI_MCA_|TMPDIR=)[^ ]*$') "$@")x", "sh"};

Words two_ranks(const std::string& mpi, const Words& wrapper, const std::string& name,
                const std::string& mode) {
  return launcher(mpi) + Words{"-n", "2"} + wrapper + Words{sample(name + "." + mpi), mode};
}

TEST(BehindEnv, ACrashIsReadWithItsSibling) {
  const auto [outcome, report] = run_watched({}, two_ranks("openmpi", kOnlyPmi, "endings", "null"));
  ASSERT_THAT(causes_in(report), ElementsAre("null-dereference [1]")) << outcome.both();
  EXPECT_EQ(rank_in(report, 0)["threads"][0]["mpi"]["call"], "MPI_Barrier");
  EXPECT_THAT(outcome.errors, Not(HasSubstr("not monitored")));
}

TEST(BehindEnv, AHangIsEndedAndRecorded) {
  const auto [outcome, report] = run_watched({"--record", "--hang-after", "1"},
                                             two_ranks("mpich", kOnlyPmi, "collectives", "skip"));
  EXPECT_EQ(outcome.status, 124) << outcome.both();
  ASSERT_EQ(report["ranks"].size(), 2) << outcome.both();
  EXPECT_THAT(report["ranks"].dump(), testing::ContainsRegex("\"round\":[0-9]"));
}

// They would without us too.
TEST(BehindEnv, RanksThatLoseTheirLauncherAreSaidToRunAlone) {
  const auto [outcome, report] =
      run_watched({}, two_ranks("mpich", {"env", "-i"}, "endings", "none"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, Not(HasSubstr("rank=1")));
  ASSERT_THAT(finding_names(report), Contains(HasSubstr("launcher-mismatch"))) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("env -i"));
}

TEST(BehindEnv, TheProgramSeesOnlyWhatTheWrapperGaveIt) {
  const Scratch folder;
  for (const Words& line :
       {Words{"env", "-i", "env"}, Words{"env", "-i", "A=1", "bash", "-c", "export; env; env"},
        Words{"env", "-i", "LD_PRELOAD=libm.so.6", "ASAN_OPTIONS=detect_leaks=0", "env"}}) {
    EXPECT_EQ(run(watched(folder, {"--heap", "--record"}, line)).both(),
              run({line, {}, folder.path()}).both());
  }
}

TEST(BehindEnv, EveryWayToStartAProgramKeepsItMonitored) {
  for (const std::string way :
       {"execve", "execle", "execl", "execlp", "fexecve", "spawn", "system", "popen"}) {
    const auto [outcome, report] =
        run_watched({}, {sample("clears_environment"), way, sample("bad_pointer"), "null-read"});
    EXPECT_THAT(finding_names(report), ElementsAre("null-dereference cause"))
        << way << outcome.both();
  }
}

TEST(BehindEnv, AddressSanitizerStillStarts) {
  const Scratch folder;
  write_file(folder / "a.c", "int main(void) { return 7; }");
  ASSERT_EQ(run({{"cc", "-fsanitize=address", "a.c"}, {}, folder.path()}).status, 0);
  const Outcome outcome = run(watched(folder, {}, {"env", "-i", "./a.out"}));
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(outcome.errors, "");
}

class OurFolderHidden : public testing::Test {
 protected:
  void SetUp() override {
    MPIWHY_NEEDS(run({{"unshare", "-rm", "true"}}).status == 0, "user namespaces are not allowed");
  }

  const Words hiding_ = {"unshare",        "-rm", "sh", "-c", R"(mount -t tmpfs none "$0" && "$@")",
                         build_path("lib")};
};

TEST_F(OurFolderHidden, TheHeapIsFollowedAlsoPastASpawnThatClosesDescriptors) {
  const auto [outcome, report] = run_watched(
      {"--heap"},
      hiding_ + Words{sample("clears_environment"), "spawn", sample("blocks"), "one-byte"});
  EXPECT_THAT(finding_names(report), ElementsAre("buffer-overrun cause")) << outcome.both();
  EXPECT_THAT(outcome.errors, Not(HasSubstr("ld.so")));
}

TEST_F(OurFolderHidden, NoDescriptorOfOursIsLeft) {
  const Scratch folder;
  const Words line = hiding_ + Words{"sh", "-c", "ls /proc/self/fd; echo $LD_PRELOAD"};
  EXPECT_EQ(run(watched(folder, {"--record"}, line)).both(), run({line}).both());
}

TEST(Musl, AProgramRunsAsItWouldAndItsRankIsNamed) {
  const Scratch folder;
  write_file(folder / "a.c",
             "#include <stdio.h>\n#include <unistd.h>\n"
             "int main(void) { while (access(\"go\", 0)) usleep(9000); puts(\"done\"); }");
  MPIWHY_NEEDS(find_program("musl-gcc"), "musl-tools is not installed");
  ASSERT_EQ(run({{"musl-gcc", "a.c"}, {}, folder.path()}).status, 0);
  Program job(
      watched(folder, {"--heap", "--record"}, launcher("mpich") + Words{"-n", "1", "./a.out"}));
  job.close_input();
  job.wait_for("not monitored: it uses musl");
  write_file(folder / "go", "");
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output, "done\n");
}

// The files are test doubles. The node has seen OOM kills before, and the rank's cgroup none.
TEST_F(OurFolderHidden, ARankWhoseCgroupGoesWithItIsNoOomVictim) {
  const char* fakes = R"x(
    mount -t tmpfs none /sys/fs/cgroup
    for own in $(cut -d: -f3 /proc/self/cgroup); do
      mkdir -p "/sys/fs/cgroup/memory$own" "/sys/fs/cgroup$own"
      echo "oom_kill 0" | tee "/sys/fs/cgroup/memory$own/memory.oom_control" >"/sys/fs/cgroup$own/memory.events"
    done
    echo "oom_kill 5" >vmstat; mount --bind vmstat /proc/vmstat; exec "$@")x";
  const auto causes_after = [&](const std::string& change) {
    const std::string rank = "sleep 0.5; " + change + "; kill -KILL $$";
    const auto [outcome, report] =
        run_watched({}, launcher("mpich") + Words{"-n", "1", "sh", "-c", rank},
                    {"unshare", "-rm", "sh", "-ec", fakes, "sh"});
    return causes_in(report);
  };
  EXPECT_THAT(causes_after("find /sys/fs/cgroup -type f -delete"), ElementsAre("rank-died [0]"));
  EXPECT_THAT(causes_after("find /sys/fs/cgroup -type f -exec sed -i s/0/1/ {} +"),
              ElementsAre("memory-limit [0]"));
}

}  // namespace
}  // namespace mpiwhy::test
