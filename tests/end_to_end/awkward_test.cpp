// Processes and cores that other tools fail on.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Awkward, AProcessWhoseMainThreadHasExited) {
  Program program({{sample("awkward"), "main-exits"}});
  program.wait_for("ready");
  wait_until("the main thread has gone", [&] { return state_of(program.pid()) == 'Z'; });
  const Json report = shell_report({"-p", std::to_string(program.pid())});
  const Json& threads = report["ranks"].at(0)["threads"];
  ASSERT_EQ(threads.size(), 1);
  EXPECT_THAT(threads[0]["frames"].dump(), HasSubstr("read_input"));
  EXPECT_EQ(program.finish().status, 0);
}

TEST(Awkward, ThreadsThatComeAndGoNeverCostTheReading) {
  Program program({{sample("awkward"), "churn"}});
  program.wait_for("ready");
  for (int look = 0; look < 30; ++look) {
    const Json report = shell_report({"-p", std::to_string(program.pid()), "--samples", "1"});
    ASSERT_THAT(report["ranks"].at(0)["threads"].dump(), HasSubstr("read_input"));
    ASSERT_THAT(causes_in(report), ElementsAre()) << report["findings"];
  }
  EXPECT_EQ(program.finish().status, 0);
}

TEST(Awkward, ACoreWithoutTheListOfFilesGetsItsLibrariesFromTheLoader) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch folder;
  const Json report = shell_report({crash(folder, {sample("many_mappings")}).core});
  ASSERT_THAT(finding_names(report), ElementsAre("null-dereference cause"));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("many_mappings.c:17"));
  EXPECT_THAT(report["ranks"][0]["allocator"]["providers"]["free"].dump(), HasSubstr("/libc.so.6"));
  EXPECT_THAT(report["unread"].dump(), HasSubstr("core_file_note_size_limit"));
}

TEST(Awkward, ASparseCoreOf20GbIsNotReadWhole) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Scratch folder;
  const std::string core = crash(folder, {sample("awkward"), "sparse"}).core;
  ASSERT_GT(std::filesystem::file_size(core), 20ULL << 30U);
  // A shell's count includes that of the children that it has waited for.
  const Outcome outcome =
      run({{"sh", "-c", R"("$0" verdict "$1"; sed -n 's/^rchar: //p' /proc/$$/io >&2)",
            mpiwhy_path(), core}});
  EXPECT_THAT(outcome.output, HasSubstr("null-dereference"));
  EXPECT_LT(parse_number(trim(outcome.errors)).value(), 64U << 20U);
}

TEST(Awkward, AStackOf100000FramesIsFoldedAndStillReachesItsStart) {
  const Scratch folder;
  const Json report = shell_report({crash(folder, {sample("awkward"), "endless"}).core});
  EXPECT_THAT(finding_names(report), ElementsAre("null-dereference cause"));
  const Json& frames = report["ranks"].at(0)["threads"][0]["frames"];
  EXPECT_LT(frames.size(), 12);
  EXPECT_EQ(frames.back()["function"], "_start");
}

TEST(Awkward, ASmashedStackStopsAndANullCallFindsItsCaller) {
  const auto thread_of = [](const std::string& mode) {
    const Scratch folder;
    return shell_report({crash(folder, {sample("bad_pointer"), mode}).core})["ranks"].at(
        0)["threads"][0];
  };
  const Json smashed = thread_of("smashed");
  EXPECT_EQ(smashed["frames"].size(), 1);
  EXPECT_THAT(smashed["cut_because"].dump(), HasSubstr("the stack was overwritten"));
  const Json null = thread_of("null-call");
  EXPECT_EQ(null["frames"].at(1)["function"], "main");
  EXPECT_EQ(null["cut_because"], nullptr);
}

}  // namespace
}  // namespace mpiwhy::test
