// Hangs and crashes that come from how the C library was used.
#include <gmock/gmock.h>

#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string likely_deadlock_in(const std::string& mpi, const std::string& mode) {
  MpiJob job({mpi, "locks", mode, 2});
  job.settle();
  const Json report = report_checked_against_snapshot(job.target());
  EXPECT_THAT(causes_in(report), ElementsAre(finding("thread-deadlock", {job.odd()})));
  EXPECT_EQ(report["findings"].at(0)["certainty"], "likely");
  return text_of(report["findings"][0]);
}

TEST(LibcMisuse, AHandlerThatCallsLocaltimeWaitsForItsOwnThread) {
  EXPECT_THAT(likely_deadlock_in("openmpi", "clock"),
              HasSubstr("a signal handler waits for a lock that its own thread holds"));
}

TEST(LibcMisuse, DestroyingAConditionWaitsForItsWaiter) {
  EXPECT_THAT(likely_deadlock_in("mpich", "destroy"),
              AllOf(HasSubstr("is destroyed while a thread still waits on it"),
                    HasSubstr("to leave condition variable")));
}

TEST(LibcMisuse, AForkedChildWaitsForAThreadThatWasNotCopied) {
  MpiJob job({"openmpi", "locks", "fork", 2});
  job.settle();
  const Json report = report_checked_against_snapshot(job.target());
  ASSERT_THAT(causes_in(report), ElementsAre(finding("thread-deadlock", {job.odd()})));
  const std::string text = text_of(report["findings"][0]);
  EXPECT_THAT(text, HasSubstr("has no thread to release it"));
  const std::string child = std::to_string(std::stoi(text.substr(text.rfind("-p ") + 3)));
  EXPECT_THAT(text_of(shell_report({"--only", "-p", child})["findings"].at(0)),
              HasSubstr("owner is not in this forked process"));
}

TEST(LibcMisuse, ThreadLocalVariablesCountAgainstAThreadsStack) {
  const auto [outcome, report] = run_watched({}, {sample("libc_calls"), "thread-local"});
  ASSERT_THAT(finding_names(report), ElementsAre("stack-overflow cause")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("thread-local variables take"));
}

TEST(LibcMisuse, ThreadLocalVariablesDoNotHideARecursion) {
  const auto [outcome, report] = run_watched({}, {sample("libc_calls"), "recursion"});
  ASSERT_THAT(finding_names(report), ElementsAre("stack-overflow cause")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("in a deep recursion"), HasSubstr("recursion through descend"),
                    HasSubstr("thread-local variables on each")));
}

TEST(LibcMisuse, ACrashInGetenvIsNoRaceInASingleThread) {
  const auto [outcome, report] = run_watched({}, {sample("libc_calls"), "environ"});
  ASSERT_THAT(finding_names(report), ElementsAre("bad-address cause")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("getenv() followed a bad pointer"), HasSubstr("An overrun may"),
                    testing::Not(HasSubstr("before any thread"))));
}

TEST(LibcMisuse, ACrashInGetenvPointsAtSetenv) {
  const auto [outcome, report] = run_watched({}, {sample("libc_calls"), "getenv"});
  ASSERT_THAT(finding_names(report), ElementsAre("bad-address cause")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr("setenv and putenv before any thread"));
}

TEST(LibcMisuse, ANullCallAfterAFailedDlopenQuotesTheLoader) {
  const auto [outcome, report] = run_watched({}, {sample("libc_calls"), "dlopen"});
  ASSERT_THAT(finding_names(report), ElementsAre("load-failure cause")) << outcome.both();
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("libsolver_that_is_missing.so"), HasSubstr("null function pointer")));
}

}  // namespace
}  // namespace mpiwhy::test
