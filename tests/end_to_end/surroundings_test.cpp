// Limits that are really hit, folders that are really full, and launchers that really do not fit.
#include <gmock/gmock.h>

#include <csignal>

#include "base/error.h"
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

Words after(const std::string& commands) {
  return {"sh", "-c", commands + R"( && exec "$@")", "sh"};
}

// `commands` run first, in a mount namespace of their own, with a tmpfs on the folder.
Words with_small(const std::string& folder, const std::string& options,
                 const std::string& commands = "true") {
  return Words{"unshare", "--mount"} + (geteuid() == 0 ? Words() : Words{"--map-root-user"}) +
         after(fmt::format("mount -t tmpfs -o {} none {} && {}", options, folder, commands));
}

#define MPIWHY_NEEDS_MOUNTS()                                                    \
  MPIWHY_NEEDS(run({with_small("/mnt", "size=1m") + Words{"true"}}).status == 0, \
               "unshare --mount is not allowed")

Words endings(const std::string& mpi, const Words& arguments, const Words& wrapper = {}) {
  return launcher(mpi) + Words{"-n", "2"} + wrapper + Words{sample("endings." + mpi)} + arguments;
}

void expect_cause(const WatchedRun& result, const std::string& cause, const std::string& certainty,
                  const Words& mentions) {
  ASSERT_TRUE(result.report.is_object()) << result.outcome.both();
  ASSERT_THAT(causes_in(result.report), ElementsAre(cause)) << result.report["findings"].dump(2);
  const Json& finding = result.report["findings"][0];
  if (!certainty.empty()) {
    EXPECT_EQ(finding["certainty"], certainty);
  }
  for (const std::string& words : mentions) EXPECT_THAT(text_of(finding), HasSubstr(words));
  expect_fits_schema({result.report});
}

class Limits : public testing::TestWithParam<std::string> {
 protected:
  static WatchedRun under(const std::string& limit, const std::string& mode) {
    return run_watched({}, endings(GetParam(), {mode}, after(limit)));
  }
};

TEST_P(Limits, TheAddressSpace) {
  expect_cause(under("ulimit -v 1048576", "leak"), "memory-limit [1]", "likely",
               {"ulimit -v", "of 1.0 GiB", "ENOMEM", "leak"});
}

TEST_P(Limits, TheDataSize) {
  expect_cause(under("ulimit -d 524288", "leak"), "memory-limit [1]", "likely",
               {"ulimit -d", "of 512.0 MiB"});
}

TEST_P(Limits, OneRequestThatIsLargerThanWhatIsLeft) {
  expect_cause(under("ulimit -v 2097152", "checked"), "memory-limit [1]", "likely",
               {"ulimit -v", "more than was left"});
}

TEST_P(Limits, TheNumberOfMappings) {
  MPIWHY_NEEDS(
      parse_number(trim(read_whole_file("/proc/sys/vm/max_map_count").value_or(""))) < 1U << 20U,
      "vm.max_map_count is too high to reach");
  expect_cause(under("true", "maps"), "memory-limit [1]", "likely", {"vm.max_map_count"});
}

TEST_P(Limits, TheOomKillerInACgroup) {
  const Words in_cgroup = {source_path("tests/in_cgroup.sh"), "268435456"};
  MPIWHY_NEEDS(run({in_cgroup + Words{"true"}}).status == 0, "no memory cgroup can be made");
  expect_cause(run_watched({}, endings(GetParam(), {"touch"}), in_cgroup), "memory-limit [1]", "",
               {"OOM killer", "of 256.0 MiB", "--mem"});
}

TEST_P(Limits, ALimitThatIsMerelySetIsNotBlamed) {
  const WatchedRun result = under("ulimit -v 4194304", "null");
  EXPECT_THAT(finding_names(result.report), ElementsAre("null-dereference cause"));
}

TEST_P(Limits, AnAbsurdRequestWithoutALimitIsTheProgramsOwnFault) {
  expect_cause(under("true", "absurd"), "null-dereference [1]", "proved", {"ENOMEM"});
}

TEST_P(Limits, AFullSharedMemoryFolderExplainsABusError) {
  MPIWHY_NEEDS_MOUNTS();
  expect_cause(run_watched({}, endings(GetParam(), {"segment", "/dev/shm/segment"}),
                           with_small("/dev/shm", "size=48m")),
               "scratch-full [1]", "proved", {"/dev/shm/segment", "0 bytes free"});
}

TEST_P(Limits, AFileThatIsTooShortIsNoFullFolder) {
  expect_cause(run_watched({}, endings(GetParam(), {"short-file", "segment"})), "bad-address [1]",
               "proved", {"mapped file"});
}

TEST_P(Limits, AKnownDefectIsBlamedOnlyInItsVersions) {
  const auto with = [](const std::string& version) {
    return run_watched(
        {}, endings(GetParam(), {"realloc"},
                    {"env", "LD_PRELOAD=" + sample("libmvapich-double-" + version + ".so")}));
  };
  expect_cause(with("2.3.4"), "allocator-defect [1]", "likely",
               {"realloc is /", "MVAPICH2 2.3.4", "CHANGELOG", "no limit is near", "ulimit -v",
                "2.3.5 or later"});
  expect_cause(with("2.3.5"), "rank-died [1]", "proved", {"no limit is near", "mpiwhy alloc"});
}

TEST_P(Limits, TheOtherLibrarysLauncherIsNoticedThoughTheJobSucceeds) {
  const std::string other = GetParam() == "mpich" ? "openmpi" : "mpich";
  const WatchedRun result =
      run_watched({}, launcher(other) + Words{"-n", "2", "env", "OMPI_MCA_ess_singleton_isolated=1",
                                              sample("endings." + GetParam())});
  EXPECT_EQ(result.outcome.status, 0);
  expect_cause(result, "launcher-mismatch [0,1]", "proved", {"rank 0 of 1"});
}

INSTANTIATE_TEST_SUITE_P(Both, Limits, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

TEST(LimitsOfOneProcess, AnUncaughtBadAllocAtTheLimitIsProved) {
  expect_cause(run_watched({}, after("ulimit -v 262144") + Words{sample("too_much")}),
               "memory-limit []", "proved", {"std::bad_alloc"});
}

TEST(LimitsOfOneProcess, ACoreShowsTheFailureButNotTheLimit) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch folder;
  const Json report =
      shell_report({crash(folder, after("ulimit -v 131072") + Words{sample("too_much")}).core});
  expect_cause({{}, report}, "memory-limit []", "possible",
               {"ENOMEM", "a core does not hold the limit", "mpiwhy run"});
}

TEST(LimitsOfOneProcess, TheAllocViewShowsTheUseAgainstEachLimit) {
  Program program({after("ulimit -v 1048576") + Words{sample("healthy")}});
  program.wait_for("ready");
  const Outcome outcome = shell({"alloc", "-p", std::to_string(program.pid())});
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("in use, of 1.0 GiB"), HasSubstr("vm.max_map_count"),
                                    Not(HasSubstr("Hazard"))));
}

TEST(WrongLauncher, IsSeenInALiveJobInPlaceOfAHang) {
  Program job({launcher("openmpi") + Words{"-n", "2", sample("messages.mpich"), "wildcard"}});
  Json report;
  wait_until("both ranks to start", [&] {
    report = shell_report({"-p", std::to_string(job.pid()), "--samples", "1"});
    return causes_in(report) == Words{"launcher-mismatch [0,1]"};
  });
  EXPECT_EQ(report["findings"].size(), 1);
  kill(job.pid(), SIGTERM);
  job.finish();
}

TEST(FullScratch, ExplainsAStartThatFailsOrHangs) {
  MPIWHY_NEEDS_MOUNTS();
  const Scratch small;
  const std::string stale =
      fmt::format("{}/ompi.$(hostname -s).$(id -u)/pid.4194000", small.path());
  const WatchedRun result = run_watched(
      {"--hang-after", "1"}, endings("openmpi", {}),
      with_small(small.path(), "size=9m",
                 fmt::format("export TMPDIR={0} && mkdir -p {1} && fallocate -l 4m {1}/segment",
                             small.path(), stale)));
  ASSERT_TRUE(result.report.is_object()) << result.outcome.both();
  EXPECT_EQ(finding_names(result.report).at(0), "scratch-full cause")
      << result.report["findings"].dump(2);
  EXPECT_THAT(text_of(result.report["findings"][0]),
              AllOf(HasSubstr("of 9.0 MiB"), HasSubstr("PMIX_MCA_gds=hash")));
}

TEST(FullScratch, CheckShowsBytesInodesAndOnlyTheStaleFolders) {
  MPIWHY_NEEDS_MOUNTS();
  const Scratch small;
  const auto check = [&](const std::string& options, const std::string& commands) {
    return run({with_small(small.path(), options, commands) +
                    Words{"sh", "-c", R"("$0" check true; echo status $?; find "$TMPDIR" -type f)",
                          mpiwhy_path()},
                {"TMPDIR=" + small.path()}})
        .both();
  };
  EXPECT_THAT(
      check(
          "size=9m",
          R"(top=$TMPDIR/ompi.$(hostname -s).0 && mkdir -p $top/pid.4194000 $top/pid.1 && fallocate -l 4m $top/pid.4194000/kept)"),
      AllOf(HasSubstr("[scratch-full]"), HasSubstr("5.0 MiB free"),
            HasSubstr("4.0 MiB there, in 1 stale folder"), HasSubstr("status 1"),
            HasSubstr("pid.4194000/kept"), Not(HasSubstr("pid.1"))));
  EXPECT_THAT(check("size=64m,nr_inodes=8", "true"), HasSubstr("too few inodes"));
  EXPECT_THAT(check("size=64m", "true"), HasSubstr("status 0"));
}

}  // namespace
}  // namespace mpiwhy::test
