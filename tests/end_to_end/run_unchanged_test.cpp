// `mpiwhy run` changes nothing for a job, however unusual its program or its launch line is.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(RunUnchanged, HandlersRunOnTheStacksThatTheyWouldHaveHad) {
  const Outcome plain = run({{sample("alternate_stacks")}});
  ASSERT_THAT(plain.output, AllOf(HasSubstr("on_thread_stack=1"), HasSubstr("on_own_stack=1"),
                                  HasSubstr("on the alternate stack: 1")));
  const Outcome outcome = run_watched({}, {sample("alternate_stacks")}).outcome;
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.both(), plain.both());
}

TEST(RunUnchanged, NoHookWaitsForTheLoadersLock) {
  for (const Words& options : {Words(), Words{"--record"}}) {
    for (const Words& library : {Words(), Words{"libmpich.so.12"}})
      EXPECT_EQ(run_watched(options, Words{sample("stuck_loader")} + library).outcome.status, 3);
  }
}

TEST(RunUnchanged, AnExitIsStillSeenInAnMpiThatWasOpenedLater) {
  const char* script =
      "from mpi4py import MPI\nimport os\n"
      "if MPI.COMM_WORLD.rank == 1: os._exit(5)\nMPI.COMM_WORLD.Barrier()";
  const auto [outcome, report] =
      run_watched({}, launcher("openmpi") + Words{"-n", "2", "/usr/bin/python3", "-c", script});
  EXPECT_THAT(causes_in(report), ElementsAre("rank-died [1]")) << outcome.both();
}

Words habit(const std::string& mode) {
  return launcher("mpich") + Words{"-n", "2", sample("habits.mpich"), mode};
}

// Each child that was read is in the report, once the job fails.
TEST(RunUnchanged, OnlyAFewOfAFloodOfCrashingChildrenAreRead) {
  const auto [outcome, report] =
      run_watched({}, Words{"sh", "-c", R"("$@" && exit 9)", "sh"} + habit("aborting-children"));
  ASSERT_EQ(outcome.status, 9) << outcome.both();
  EXPECT_THAT(report.at("ranks").size(), AllOf(testing::Ge(3), testing::Lt(20)));
}

TEST(RunUnchanged, ACommandThatARankStartsIsNoRank) {
  const auto [outcome, report] = run_watched({}, habit("crashing-command"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("died of signal 11"));
  EXPECT_EQ(report, nullptr);
}

TEST(RunUnchanged, ARankWithNoDescriptorLeftIsRead) {
  const auto [outcome, report] = run_watched({}, habit("no-descriptors"));
  ASSERT_THAT(causes_in(report), ElementsAre("null-dereference [1]")) << outcome.both();
  EXPECT_EQ(report["ranks"].size(), 2);
  EXPECT_EQ(rank_in(report, 1)["crash"]["frame"]["function"], "use_up_descriptors");
}

// Like env -i, but out of the reach of our library.
std::string static_env_in(const Scratch& folder) {
  write_file(folder / "env.c",
             "#include <unistd.h>\nint main(int n, char** v) {"
             "  execve(v[1], v + 1, (char*[]){\"PATH=/usr/bin:/bin\", 0}); }");
  EXPECT_EQ(run({{"cc", "-static", "env.c", "-o", "env"}, {}, folder.path()}).status, 0);
  return folder / "env";
}

// The second node is this machine, behind a test double of ssh that passes no variable on.
class OpenMpiExports : public testing::Test {
 protected:
  OpenMpiExports() {
    write_file(folder_ / "ssh-double",
               "#!/bin/sh\nshift\nexec " + static_env_in(folder_) + " /bin/sh -c \"$*\"\n");
    std::filesystem::permissions(folder_ / "ssh-double", std::filesystem::perms::owner_all);
  }

  void expect_exported(const Words& options, const Words& variables = {},
                       const std::string& preload = "") const {
    const Words line =
        Words{"mpirun.openmpi",
              "--allow-run-as-root",
              "--mca",
              "plm_rsh_agent",
              folder_ / "ssh-double",
              "--mca",
              "oob_tcp_if_include",
              "lo",
              "--mca",
              "if_base_do_not_resolve",
              "1",
              "-H",
              "far"} +
        options + Words{"-n", "1", "sh", "-c", "echo $A $B ${MPIWHY_RUN:+watched} $LD_PRELOAD"};
    Launch launch = watched(folder_, {}, line);
    launch.environment = launch.environment + variables + Words{"HOME=" + folder_.path(), "B=2"};
    const Outcome outcome = run(launch);
    EXPECT_EQ(outcome.both(),
              "1 2 watched " + build_path("lib/libmpiwhy-watch.so") + preload + "\n")
        << join(options + variables, " ");
  }

  const Scratch folder_;
};

TEST_F(OpenMpiExports, OnTheCommandLine) {
  expect_exported({"-x", "A=1", "-x", "B", "-x", "LD_PRELOAD=libm.so.6"}, {}, ":libm.so.6");
  expect_exported({"-mca", "mca_base_env_list", "A=1;B;LD_PRELOAD=libm.so.6"}, {}, ":libm.so.6");
  expect_exported(
      {"--mca", "mca_base_env_list", "A=1,B", "--mca", "mca_base_env_list_delimiter", ","});
}

TEST_F(OpenMpiExports, InTheEnvironment) {
  expect_exported({}, {"OMPI_MCA_mca_base_env_list=A=1;B"});
  expect_exported({},
                  {"OMPI_MCA_mca_base_env_list=A=1+B", "OMPI_MCA_mca_base_env_list_delimiter=+"});
}

TEST_F(OpenMpiExports, InFiles) {
  write_file(folder_ / "list.tune", "--mca mca_base_env_list \"A=1;B\"\n");
  expect_exported({"--tune", folder_ / "list.tune"});
  write_file(folder_ / "x.tune", "-x A=1 -x B\n");
  expect_exported({"--tune", folder_ / "x.tune"});
  write_file(folder_ / "site.conf", "mca_base_env_list = A=1;B\n");
  expect_exported({}, {"OMPI_MCA_mca_base_param_files=" + folder_ / "site.conf"});
  write_file(folder_ / ".openmpi/mca-params.conf",
             "mca_base_env_list_delimiter = ,\nmca_base_env_list = A=1,B,C=x:y\n");
  expect_exported({});
}

// An -x of ours would take its place.
TEST_F(OpenMpiExports, ATuningFilesPreloadIsKept) {
  write_file(folder_ / "x.tune", "-x LD_PRELOAD=libm.so.6\n");
  const Words line = {"mpirun.openmpi", "--allow-run-as-root", "--tune", "x.tune", "-n", "1",
                      "printenv",       "LD_PRELOAD"};
  EXPECT_THAT(run(watched(folder_, {}, line)).output, HasSubstr("libm.so.6"));
}

// Each line prints what its task has got, first without mpiwhy and then with it.
TEST(SrunExports, TheTaskGetsOurVariablesAndOtherwiseWhatItWouldHave) {
  MPIWHY_NEEDS(geteuid() == 0, "a Slurm of the test's own needs root");
  const Scratch folder;
  write_file(folder / "show", R"(#!/bin/sh
echo "${MPIWHY_RUN:+watched }$OWN $MALLOC_ARENA_MAX ${LD_PRELOAD##*watch.so} $*" | tr -d :
)");
  std::filesystem::permissions(folder / "show", std::filesystem::perms::owner_all);
  write_file(folder / "lines", R"(export OWN=mine
both() { "$@"; "$MPIWHY" run -- "$@"; }
both srun --export=MALLOC_ARENA_MAX=1 ./show
both srun -J a --export OWN,MALLOC_ARENA_MAX=NONE ./show
both srun --export=none --unbuffered ./show --export=A
both srun --export=ALL,LD_PRELOAD=libm.so.6 ./show
both sh -c 'srun --export=all,LD_PRELOAD=libm.so.6 ./show'
LD_PRELOAD=libm.so.6 both timeout 30 srun --export=OWN ./show
SLURM_EXPORT_ENV=NONE both srun ./show
)");
  const Outcome outcome = run({{source_path("tests/under_slurm.sh"), "bash", "lines"},
                               {"MPIWHY=" + mpiwhy_path()},
                               folder.path()});
  const auto lines = split(outcome.output, "\n");
  ASSERT_EQ(lines.size(), 14) << outcome.both();
  for (std::size_t i = 0; i < lines.size(); i += 2)
    EXPECT_EQ(lines[i + 1], "watched " + std::string(lines[i])) << i / 2;
  EXPECT_THAT(lines[6], HasSubstr("libm.so.6"));
}

class Unwatched : public testing::Test {
 protected:
  // The job waits until the warning has come.
  std::string warning_for(const Words& wrapper, const Words& program) const {
    Program job(watched(folder_, {}, launcher("mpich") + Words{"-n", "1"} + wrapper + program));
    job.close_input();  // Hydra fails if its input ends just as the ranks do.
    job.wait_for("may get no report");
    write_file(folder_ / "go1", "");
    write_file(folder_ / "go2", "");
    const Outcome outcome = job.finish();
    EXPECT_EQ(outcome.status, 0) << outcome.both();
    return outcome.errors;
  }

  const Words stalls_ = {sample("habits.mpich"), "stalls"};
  const Scratch folder_;
};

TEST_F(Unwatched, ARankBehindAStaticWrapperThatClearsItsEnvironmentIsNamed) {
  EXPECT_THAT(warning_for({static_env_in(folder_)}, stalls_),
              AllOf(HasSubstr("habits.mpich (pid"), HasSubstr("has lost our LD_PRELOAD")));
}

TEST_F(Unwatched, SoIsOneInAContainerThatReachesNeitherOurFilesNorTheMonitor) {
  MPIWHY_NEEDS(run({{"unshare", "-rm", "true"}}).status == 0, "user namespaces are not allowed");
  const Words container = {"env",
                           "UCX_TLS=self",
                           "unshare",
                           "-rmn",
                           "sh",
                           "-c",
                           R"(mount -t tmpfs none "$0" && "$@")",
                           build_path("lib")};
  EXPECT_THAT(warning_for(container, stalls_),
              AllOf(HasSubstr("its container has not loaded"), Not(HasSubstr("ld.so"))));
}

TEST_F(Unwatched, SoIsAStaticProgram) {
  write_file(folder_ / "waits.c",
             "#include <unistd.h>\nint main(void) { while (access(\"go2\", 0)) usleep(9000); }");
  ASSERT_EQ(run({{"cc", "-static", "waits.c", "-o", "waits"}, {}, folder_.path()}).status, 0);
  EXPECT_THAT(warning_for({}, {folder_ / "waits"}), HasSubstr("is linked statically"));
}

TEST_F(Unwatched, AHelperThatARankStartsWithoutVariablesIsNot) {
  const char* script =
      "from mpi4py import MPI\nimport subprocess\nsubprocess.run(['/bin/sleep', '1.5'], env={})";
  const auto [outcome, report] =
      run_watched({}, launcher("openmpi") + Words{"-n", "1", "/usr/bin/python3", "-c", script});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors, Not(HasSubstr("mpiwhy")));
}

}  // namespace
}  // namespace mpiwhy::test
