// `mpiwhy -p` through the monitor. Yama is a test double here: its setting is a plain file, and the
// ranks' memory is covered by a device that may not be opened. tests/under_yama.sh has the real
// one.
#include <gmock/gmock.h>

#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

constexpr const char* kWithScope = R"(
  mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama
  echo 1 >/proc/sys/kernel/yama/ptrace_scope; exec "$@")";

constexpr const char* kShielded = R"(
  for pid in $0; do
    for file in /proc/$pid/mem /proc/$pid/task/*/mem /proc/$pid/task/*/syscall; do
      mount --bind /dev/null $file; mount -o remount,bind,nodev $file
    done
  done; exec "$@")";

Outcome look_at_ring(const Words& starter) {
  MpiJob hung(Words{"unshare", "-rm", "sh", "-ec", kWithScope, "sh"} + starter + launcher("mpich") +
                  Words{"-n", "2", sample("messages.mpich"), "ring"},
              2);
  hung.settle();
  const std::string pids = std::to_string(hung.pid(0)) + " " + std::to_string(hung.pid(1));
  return run(
      {Words{"nsenter", "--preserve-credentials", "-U", "-m", "-t", std::to_string(hung.pid(0)),
             "unshare", "-m", "sh", "-ec", kShielded, pids, mpiwhy_path(), "--json"} +
       hung.target()});
}

TEST(TracingProxy, AJobOfRunIsReadAndAnotherGetsTheAdvice) {
  MPIWHY_NEEDS(run({{"unshare", "-rm", "true"}}).status == 0, "user namespaces are not allowed");
  const Outcome outcome = look_at_ring({mpiwhy_path(), "run", "--no-save", "--"});
  EXPECT_THAT(causes_in(report_in(outcome)), testing::ElementsAre("mpi-deadlock [0,1]"))
      << outcome.both();
  EXPECT_THAT(outcome.output, testing::Not(testing::HasSubstr("cannot be read")));
  EXPECT_THAT(look_at_ring({}).both(), testing::HasSubstr("start the job under 'mpiwhy run'"));
}

}  // namespace
}  // namespace mpiwhy::test
