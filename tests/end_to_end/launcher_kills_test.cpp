// A rank that its launcher has killed is not the first to fail, even if it is the first to go.
#include <gmock/gmock.h>

#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

// A test double of Hydra's proxy, which makes sure of the order that a real one gets by chance.
constexpr const char* kProxyDouble = R"c(
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
  pid_t ranks[2];
  for (int rank = 0; rank < 2; ++rank) {
    int ends[2];
    char letter;
    pipe(ends);
    if ((ranks[rank] = fork()) == 0) {
      setsid();
      dup2(ends[1], 1);
      setenv("PMI_RANK", rank ? "1" : "0", 1);
      setenv("PMI_SIZE", "2", 1);
      execlp("sh", "sh", "-c", "echo; exec sleep 60", NULL);
    }
    read(ends[0], &letter, 1);
  }
  sleep(1);
  killpg(ranks[0], SIGKILL);
  waitpid(ranks[0], NULL, 0);
  syscall(SYS_kill, ranks[1], SIGKILL); /* as from outside */
  waitpid(ranks[1], NULL, 0);
  return 9;
})c";

TEST(LauncherKills, AreNotBlamed) {
  const Scratch folder;
  write_file(folder / "proxy.c", kProxyDouble);
  ASSERT_EQ(run({{"cc", "proxy.c", "-o", "hydra_pmi_proxy"}, {}, folder.path()}).status, 0);
  const auto [outcome, report] = run_watched({}, {folder / "hydra_pmi_proxy"});
  EXPECT_THAT(causes_in(report), testing::ElementsAre("rank-died [1]")) << outcome.both();
}

}  // namespace
}  // namespace mpiwhy::test
