// As root on another user's programs and jobs: nothing of theirs steers us, or runs with our
// rights.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr uid_t kOther = 54321;

class OtherUser : public testing::Test {
 protected:
  void SetUp() override {
    MPIWHY_NEEDS(geteuid() == 0, "a second user needs root");
    chmod(folder_.path().c_str(), 0755);
  }

  static void give_away(const std::string& path) {
    ASSERT_EQ(lchown(path.c_str(), kOther, kOther), 0);
  }

  std::string build(const std::string& name, const std::string& source, const Words& flags) const {
    write_file(folder_ / "source.c", source);
    const Outcome outcome = run({Words{"cc", "source.c", "-o", name} + flags, {}, folder_.path()});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return folder_ / name;
  }

  // A test double of a command, which notes that it was run.
  void add_double(const std::string& name, const std::string& rest = "") const {
    write_file(folder_ / "bin/" + name,
               fmt::format("#!/bin/sh\necho {} \"$@\" >>{}\n{}\n", name, folder_ / "ran", rest));
    chmod((folder_ / "bin/" + name).c_str(), 0755);
  }
  std::string what_ran() const { return read_whole_file(folder_ / "ran").value_or(""); }
  Outcome with_doubles(const Words& arguments) const {
    return run({Words{mpiwhy_path()} + arguments, {"PATH=" + folder_ / "bin:/usr/bin:/bin"}});
  }

  const Scratch folder_;
};

// A test double of a loader, which tries to leave a file behind and says whether it could.
constexpr const char* kLoaderDouble = R"c(
static long call(long number, long a, long b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}
void _start(void) {
  const long file = call(2, (long)"ran", 0101, 0600);
  call(1, 2, (long)(file < 0 ? "loader: confined" : "loader: has file"), 16);
  call(60, 1, 0, 0);
})c";

class OtherUsersLoader : public OtherUser {
 protected:
  void SetUp() override {
    OtherUser::SetUp();
    fs::create_directory(folder_ / "lib");
    build("lib/ld.so", kLoaderDouble,
          {"-shared", "-fPIC", "-nostdlib", "-Wl,-e,_start,-soname,ld-linux-x86-64.so.2"});
    build("app", "int main(void) {}", {"-Wl,--dynamic-linker=" + folder_ / "lib/ld.so"});
  }

  std::string check() const {
    const Outcome outcome = run({{mpiwhy_path(), "check", "--json", "./app"}, {}, folder_.path()});
    EXPECT_FALSE(fs::exists(folder_ / "ran"));
    return outcome.both();
  }

  void expect_not_started() const {
    EXPECT_THAT(check(), AllOf(HasSubstr("is not started since another user can change it"),
                               HasSubstr("libc.so.6"), Not(HasSubstr("loader: "))));
  }
};

TEST_F(OtherUsersLoader, EvenOurOwnCanOnlyRead) {
  EXPECT_THAT(check(), HasSubstr("loader: confined"));
}

TEST_F(OtherUsersLoader, IsNotStarted) {
  give_away(folder_ / "lib/ld.so");
  expect_not_started();
}

TEST_F(OtherUsersLoader, NorIsOneInTheirFolder) {
  give_away(folder_ / "lib");
  expect_not_started();
}

TEST_F(OtherUsersLoader, NorOneThatAnyoneCanWrite) {
  chmod((folder_ / "lib/ld.so").c_str(), 0777);
  expect_not_started();
}

// Test doubles of an mpirun and its ssh: copies of the shell, with the command lines of real ones.
class OtherUsersLauncher : public OtherUser {
 protected:
  void SetUp() override {
    OtherUser::SetUp();
    for (const char* name : {"ssh", "srun"}) add_double(name, "exit 1");
    fs::create_directory(folder_ / "job");
    for (const char* name : {"job/mpirun", "job/ssh"}) fs::copy_file("/bin/bash", folder_ / name);
  }

  std::string start(std::optional<uid_t> user, const Words& variables = {}) {
    const char* script =
        R"((exec -a ssh job/ssh -c 'echo ready; read line; :' far orte_hnp_uri 1.0); :)";
    launcher_.emplace(
        Launch{{"job/mpirun", "-c", script, "-H", "far"}, variables, folder_.path(), false, user});
    launcher_->wait_for("ready");
    return std::to_string(launcher_->pid());
  }

  std::optional<Program> launcher_;
};

TEST_F(OtherUsersLauncher, OurOwnJobsSshIsUsed) {
  with_doubles({"-p", start({})});
  EXPECT_THAT(what_ran(), HasSubstr("far"));
}

TEST_F(OtherUsersLauncher, NeitherItsSshNorItsHostsAreUsed) {
  const std::string pid = start(kOther);
  for (const Words& options : {Words(), Words{"--launcher", "ssh"}}) {
    EXPECT_THAT(with_doubles(Words{"-p", pid} + options).errors,
                HasSubstr("is another user's (uid 54321)"));
  }
  EXPECT_EQ(what_ran(), "");
  with_doubles({"-p", pid, "--launcher", "ssh chosen"});
  EXPECT_THAT(what_ran(), testing::StartsWith("ssh chosen "));
}

TEST_F(OtherUsersLauncher, ItsSlurmJobIsEnteredOnlyIfSlurmSaysThatItIsTheirs) {
  const std::string pid = start(kOther, {"SLURM_JOB_ID=7"});
  add_double("squeue", "echo 7 RUNNING n1 1000");
  EXPECT_THAT(with_doubles({"-p", pid}).errors, HasSubstr("which is not that user's"));
  EXPECT_THAT(what_ran(), Not(HasSubstr("srun")));
  add_double("squeue", "echo 7 RUNNING n1 54321");
  with_doubles({"-p", pid});
  EXPECT_THAT(what_ran(), HasSubstr("srun --jobid=7"));
}

// The double of srun starts the collector here.
TEST_F(OtherUser, AProcessThatOnlyBearsAJobsVariablesIsNoRankOfIt) {
  Program poser({{"sh", "-c", "echo ready; read line"},
                 {"SLURM_JOB_ID=987654", "SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1"},
                 "/",
                 false,
                 kOther});
  poser.wait_for("ready");
  add_double("srun", R"(while [ "${1#--}" != "$1" ]; do shift; done; exec "$@")");
  for (const auto& [uid, ranks] : {std::pair(uid_t{1000}, 0), std::pair(kOther, 1)}) {
    add_double("squeue", fmt::format("echo 987654 RUNNING n1 {}", uid));
    EXPECT_EQ(
        report_in(with_doubles({"--json", "--samples", "1", "--job", "987654"}))["ranks"].size(),
        ranks);
  }
}

// The rank is on a node that does not share the run's folder, and finds one of that name there.
class MeetingFolder : public OtherUser {
 protected:
  std::string errors_of_crash() const {
    return run({{sample("bad_pointer"), "null-read"},
                {"LD_PRELOAD=" + build_path("lib/libmpiwhy-watch.so"), "PMI_RANK=0", "PMI_SIZE=1",
                 fmt::format("MPIWHY_RUN={:02x}",
                             fmt::join(Json::to_cbor({{"folder", folder_ / "meeting"},
                                                      {"hang_after", 0},
                                                      {"replica", true}}),
                                       ""))}})
        .errors;
  }
};

TEST_F(MeetingFolder, IsUsedOnlyIfItIsOurs) {
  write_file(folder_ / "meeting/control", std::string(64, '\0'));
  give_away(folder_ / "meeting");
  EXPECT_THAT(errors_of_crash(), HasSubstr("[null-dereference]"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "meeting"), {}), 1);

  ASSERT_EQ(chown((folder_ / "meeting").c_str(), 0, 0), 0);
  EXPECT_EQ(errors_of_crash(), "");
  EXPECT_GT(std::distance(fs::directory_iterator(folder_ / "meeting"), {}), 1);
}

TEST_F(OtherUser, TheWatcherAndTheirProcessDoNotTalk) {
  for (const char* part : {"bin", "lib"}) fs::create_directory(folder_ / part);
  fs::copy(mpiwhy_path(), folder_ / "bin");
  fs::copy(build_path("lib/libmpiwhy-watch.so"), folder_ / "lib");
  fs::copy(sample("bad_pointer"), folder_.path());
  const Outcome outcome = run({{"bin/mpiwhy", "run", "--", "setpriv",
                                fmt::format("--reuid={}", kOther), "./bad_pointer", "null-read"},
                               {},
                               folder_.path()});
  EXPECT_EQ(outcome.status, 128 + SIGSEGV);
  EXPECT_THAT(outcome.errors, AllOf(Not(HasSubstr("null-dereference")), Not(HasSubstr("ld.so"))));
}

TEST_F(OtherUser, TheirProcessWithAJobsVariablesIsNoRankOfIt) {
  const auto rank = [&](int number, std::optional<uid_t> user) {
    return Launch{{"sh", "-c", "echo ready; read line"},
                  {fmt::format("OMPI_COMM_WORLD_RANK={}", number), "OMPI_COMM_WORLD_SIZE=2",
                   fmt::format("PMIX_NAMESPACE=test{}", getpid())},
                  "/",
                  false,
                  user};
  };
  Program ours(rank(0, std::nullopt));
  ours.wait_for("ready");
  for (const auto user : {std::optional<uid_t>(), std::optional(kOther)}) {
    Program second(rank(1, user));
    second.wait_for("ready");
    const Json report = shell_report({"-p", std::to_string(ours.pid()), "--samples", "1"});
    EXPECT_EQ(report["ranks"].size(), user ? 1 : 2);
  }
}

TEST_F(OtherUser, TheirLinkDoesNotLeadOurOutputElsewhere) {
  write_file(folder_ / "precious", "kept");
  fs::create_symlink(folder_ / "precious", folder_ / "link");
  give_away(folder_ / "link");
  Program healthy({{sample("healthy")}});
  healthy.wait_for("ready");
  const std::string pid = std::to_string(healthy.pid());
  for (const Words& words : {Words{"--html", folder_ / "link", "--samples", "1", "-p", pid},
                             Words{"run", "--output", folder_ / "link", "true"}}) {
    EXPECT_THAT(shell(words).errors, HasSubstr("another user's"));
    EXPECT_EQ(read_whole_file(folder_ / "precious"), "kept");
  }
}

}  // namespace
}  // namespace mpiwhy::test
