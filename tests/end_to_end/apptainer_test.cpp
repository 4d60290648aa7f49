// Jobs under the real Apptainer, on images that are made of local folders and lack our own.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/old_glibc.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Apptainer : public testing::Test {
 protected:
  void SetUp() override {
    MPIWHY_NEEDS(fs::exists(apptainer_),
                 "Apptainer is not in build/; scripts/get-test-inputs.sh fetches it");
    MPIWHY_NEEDS(run({{"unshare", "-rm", "true"}}).status == 0, "user namespaces are not allowed");
    for (const char* folder : {"usr/bin", "usr/lib", "usr/lib64", "etc/alternatives", "opt", "tmp",
                               "var/tmp", "proc", "sys", "dev"})
      fs::create_directories(image_ / folder);
    for (const std::string link : {"bin", "lib", "lib64"})
      fs::create_directory_symlink("usr/" + link, image_ / link);
    for (const std::string file : {"passwd", "group", "hosts", "resolv.conf", "localtime"})
      write_file(image_ / "etc/" + file, "");
  }

  // The image holds nothing but what the test has put there.
  Words in_bare_image(const Words& options) const {
    return Words{apptainer_, "--silent", "exec", "--userns", "--no-mount", "home,cwd"} + options +
           Words{image_.path()};
  }

  // It gets its MPI from the host. UCX's shared memory does not cross user namespaces.
  Words in_image(const Words& options = {}) const {
    return in_bare_image(Words{"--bind", "/usr,/etc/alternatives,/etc/ld.so.cache,/etc/openmpi",
                               "--env", "UCX_TLS=tcp", "--env", "UCX_NET_DEVICES=lo"} +
                         options);
  }

  std::string add(const std::string& name) const {
    fs::copy_file(sample(name), image_ / "opt/" + name);
    return "/opt/" + name;
  }

  void build(const Words& command, const std::string& source, const std::string& output) const {
    write_file(folder_ / "source.c", source);
    fs::create_directories(fs::path(output).parent_path());
    const Outcome outcome = run({command + Words{"source.c", "-o", output}, {}, folder_.path()});
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
  }

  static Words two_ranks(const std::string& mpi) { return launcher(mpi) + Words{"-n", "2"}; }

  static void expect_crash_of_rank_1(const WatchedRun& watched) {
    const auto& [outcome, report] = watched;
    ASSERT_THAT(causes_in(report), ElementsAre("null-dereference [1]")) << outcome.both();
    EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("(endings.c:"));
    EXPECT_EQ(rank_in(report, 0)["threads"][0]["mpi"]["call"], "MPI_Barrier");
    EXPECT_THAT(outcome.errors, AllOf(Not(HasSubstr("not monitored")), Not(HasSubstr("ld.so"))));
  }

  const std::string apptainer_ = source_path("build/apptainer/bin/apptainer");
  const Scratch image_;
  const Scratch folder_;
};

// Hydra's variables are passed by hand, as a user of --cleanenv must.
const Words kForwardPmi = {
    "sh", "-c",
    R"(APPTAINERENV_PMI_FD=$PMI_FD APPTAINERENV_PMI_RANK=$PMI_RANK APPTAINERENV_PMI_SIZE=$PMI_SIZE exec "$@")",
    "sh"};

TEST_F(Apptainer, ACrashIsReadWithItsSibling) {
  expect_crash_of_rank_1(
      run_watched({}, two_ranks("openmpi") + in_image() + Words{add("endings.openmpi"), "null"}));
}

TEST_F(Apptainer, SoItIsWithContainall) {
  expect_crash_of_rank_1(
      run_watched({}, two_ranks("mpich") + kForwardPmi +
                          in_image({"--containall", "--env", "MPIR_CVAR_NOLOCAL=1"}) +
                          Words{add("endings.mpich"), "null"}));
}

TEST_F(Apptainer, SoItIsWithTheLauncherInside) {
  expect_crash_of_rank_1(run_watched(
      {}, in_image({"--containall"}) + two_ranks("mpich") + Words{add("endings.mpich"), "null"}));
}

TEST_F(Apptainer, AKilledRankIsNamedAndNotItsStarter) {
  const auto [outcome, report] =
      run_watched({}, two_ranks("mpich") + in_image() + Words{add("endings.mpich"), "kill"});
  EXPECT_THAT(causes_in(report), ElementsAre("rank-died [1]")) << outcome.both();
  EXPECT_THAT(outcome.output, HasSubstr("rank=1 pid=" + rank_in(report, 1)["pid"].dump()));
}

TEST_F(Apptainer, AHangIsEndedAndRecorded) {
  const auto [outcome, report] =
      run_watched({"--record", "--hang-after", "1"}, two_ranks("mpich") + in_image({"--pid"}) +
                                                         Words{add("collectives.mpich"), "skip"});
  EXPECT_EQ(outcome.status, 124) << outcome.both();
  ASSERT_EQ(report["ranks"].size(), 2) << outcome.both();
  EXPECT_THAT(report["ranks"].dump(), testing::ContainsRegex("\"round\":[0-9]"));
}

TEST_F(Apptainer, ALiveJobIsFoundFromItsLauncher) {
  MpiJob hung(two_ranks("mpich") + in_image() + Words{add("messages.mpich"), "ring"}, 2);
  hung.settle();
  EXPECT_THAT(causes_in(shell_report(hung.target())), ElementsAre("mpi-deadlock [0,1]"));
}

TEST_F(Apptainer, TheProgramSeesTheSameEnvironmentDescriptorsAndName) {
  write_file(image_ / "opt/looks",
             "#!/bin/sh\nenv | sort; ls /proc/self/fd; cat /proc/$$/comm; echo $0 \"$@\"");
  fs::permissions(image_ / "opt/looks", fs::perms::owner_all);
  const auto expect_same = [&](const Words& options, const std::string& preload) {
    const Words line = in_image(options) + Words{"/opt/looks", "a b"};
    const Outcome with = run(watched(folder_, {"--heap", "--record"}, line));
    EXPECT_EQ(with.both(),
              run({line, watched(folder_, {}, {}).environment, folder_.path()}).both());
    EXPECT_THAT(with.output, HasSubstr(preload));
  };
  expect_same({}, "/opt/looks a b");
  expect_same({"--cleanenv", "--env", "LD_PRELOAD=libm.so.6"}, "LD_PRELOAD=libm.so.6\n");
  write_file(image_ / ".singularity.d/env/90-environment.sh", "export LD_PRELOAD=libz.so.1\n");
  write_file(image_ / ".singularity.d/env/99-base.sh", "");
  expect_same({"--cleanenv", "--no-eval"}, "LD_PRELOAD=libz.so.1\n");
}

// Neither has a build id, and their first pages are alike.
TEST_F(Apptainer, TheHostsNamesakeOfAProgramIsNotRead) {
  const std::string path = folder_ / "program";
  for (const auto& [name, root] : {std::pair("host", std::string()), {"here", image_.path()}}) {
    build({"cc", "-g", "-Wl,--build-id=none", std::string("-Dfails=fails_") + name},
          "static void fails(int* p) { *p = 1; }\nint main(void) { fails(0); }", root + path);
  }
  const auto [outcome, report] = run_watched({}, in_image({"--no-mount", "tmp"}) + Words{path});
  EXPECT_EQ(report["ranks"][0]["crash"]["frame"]["function"], "fails_here") << outcome.both();
}

// Without an overlay, FUSE refuses all who are outside the container's user namespace.
TEST_F(Apptainer, ASifFileIsReadThroughFuse) {
  MPIWHY_NEEDS(access("/dev/fuse", R_OK | W_OK) == 0, "FUSE is not allowed");
  build({"cc", "-g"}, "static void fails(int* p) { *p = 1; }\nint main(void) { fails(0); }",
        image_ / "opt/program");
  const Words helpers = {"env", "PATH=/usr/bin:/bin:" + source_path("build/apptainer/bin")};
  ASSERT_EQ(run({helpers + Words{apptainer_, "build", folder_ / "a.sif", image_.path()}}).status,
            0);
  for (const Words& options : {Words(), Words{"--underlay"}}) {
    Words line = helpers + in_image(options);
    line.back() = folder_ / "a.sif";
    const auto [outcome, report] = run_watched({}, line + Words{"/opt/program"});
    EXPECT_EQ(report["ranks"][0]["crash"]["frame"]["function"], "fails") << outcome.both();
  }
}

TEST_F(Apptainer, TheHeapIsFollowedOnGlibc217) {
  const std::string root = old_sysroot();
  for (const std::string name :
       {"ld-linux-x86-64.so.2", "libc.so.6", "libpthread.so.0", "libdl.so.2"})
    fs::copy_file(fs::path(root) / "lib64" / name, image_ / "usr/lib64/" + name);
  build({"cc", "--sysroot=" + root, "-B" + root + "/usr/lib64", "-L" + root + "/usr/lib64", "-g",
         "-pthread", "-D_GNU_SOURCE", "-I" + source_path("samples")},
        "#include \"heap/blocks.c\"", image_ / "opt/blocks");
  const auto [outcome, report] =
      run_watched({"--heap"}, in_bare_image({"--containall"}) + Words{"/opt/blocks", "one-byte"});
  EXPECT_THAT(finding_names(report), ElementsAre("buffer-overrun cause")) << outcome.both();
}

// A test double of a glibc before 2.17: it lacks the name of a version that our library needs.
TEST_F(Apptainer, AGlibcThatIsTooOldRunsWithoutUs) {
  const std::string root = old_sysroot();
  fs::copy_file(root + "/lib64/ld-linux-x86-64.so.2", image_ / "usr/lib64/ld-linux-x86-64.so.2");
  std::string libc = read_whole_file(root + "/lib64/libc.so.6").value();
  write_file(image_ / "usr/lib64/libc.so.6", libc.replace(libc.find("GLIBC_2.15"), 1, "X"));
  build({"cc", "--sysroot=" + root, "-B" + root + "/usr/lib64", "-L" + root + "/usr/lib64"},
        "#include <stdio.h>\nint main(void) { puts(\"done\"); }", image_ / "opt/old");
  const Outcome outcome = run(watched(
      folder_, {}, launcher("mpich") + Words{"-n", "1"} + in_bare_image({}) + Words{"/opt/old"}));
  EXPECT_EQ(outcome.output, "done\n");
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("not monitored"), HasSubstr("glibc 2.17 or later"),
                                    Not(HasSubstr("ld.so"))));
}

TEST_F(Apptainer, AMuslImageRunsWithoutUs) {
  MPIWHY_NEEDS(find_program("musl-gcc"), "musl-tools is not installed");
  fs::copy_file("/lib/ld-musl-x86_64.so.1", image_ / "usr/lib/ld-musl-x86_64.so.1");
  build({"musl-gcc"}, "#include <stdio.h>\nint main(void) { puts(\"done\"); }",
        image_ / "opt/musl");
  const Outcome outcome =
      run(watched(folder_, {"--heap"},
                  launcher("mpich") + Words{"-n", "1"} + in_bare_image({}) + Words{"/opt/musl"}));
  EXPECT_EQ(outcome.output, "done\n");
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("not monitored"), HasSubstr("glibc")));
}

}  // namespace
}  // namespace mpiwhy::test
