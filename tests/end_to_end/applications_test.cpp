// Programs that others wrote: healthy, with one rank stopped, and with one rank crashed.
#include <elf.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/outside_truth.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Le;

constexpr int kScreen = 40;

struct Application {
  std::string name;
  Words launcher;
  Words command;
  std::string is_running;  // it prints this once its main loop begins
};

std::vector<Application> applications() {
  const std::string script = source_path("samples/languages/mpi_job.py");
  const Words debians =
      open_mpi(2) + Words{"--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"};
  std::vector<Application> all = {
      {"gromacs",
       debians,
       {"gmx_mpi", "mdrun", "-s", "../argon.tpr", "-ntomp", "2", "-pin", "off"},
       "starting mdrun"},
      {"lammps",
       debians,
       {"stdbuf", "-oL", "lmp", "-log", "none", "-in",
        source_path("samples/applications/melt.lammps")},
       "Step"},
      {"pytorch", debians, {"/usr/bin/python3", script, "torch"}, "ready=1"}};
  for (const std::string& folder : from_matrix("horovod"))
    all.push_back({"horovod",
                   {folder + "/bin/mpiexec", "-n", "2"},
                   {folder + "/bin/python3", script, "horovod"},
                   "ready=1"});
  return all;
}

// What a wild jump does, in whatever the rank happens to be running.
void make_it_crash(int pid) {
  ASSERT_EQ(ptrace(PTRACE_SEIZE, pid, nullptr, nullptr), 0);
  ptrace(PTRACE_INTERRUPT, pid, nullptr, nullptr);
  waitpid(pid, nullptr, __WALL);
  user_regs_struct registers{};
  iovec place{&registers, sizeof registers};
  ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &place);
#ifdef __aarch64__
  registers.pc = 0;
#else
  registers.rip = 0;
  registers.orig_rax = -1;
#endif
  ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &place);
  ptrace(PTRACE_DETACH, pid, nullptr, nullptr);
}

long lines_of(const Outcome& outcome) {
  return std::count(outcome.output.begin(), outcome.output.end(), '\n');
}

class Applications : public testing::TestWithParam<Application> {};

TEST_P(Applications, AreReadRightWhenHealthyStoppedAndCrashed) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Application& application = GetParam();
  const Scratch scratch;
  if (application.name == "gromacs") {
    const Outcome prepared =
        run({{source_path("samples/applications/argon.sh")}, {}, scratch.path()});
    ASSERT_EQ(prepared.status, 0) << prepared.both();
  }
  Program job({application.launcher + in_own_folder(scratch) + application.command,
               {"TMPDIR=" + scratch.path(), "OMP_NUM_THREADS=2"},
               scratch.path(),
               true});
  job.wait_for(application.is_running);
  const Words target = {"-p", std::to_string(job.pid())};
  wait_until("both ranks to be under way", [&] {
    return shell(target).output.find("Ranks 0-1 of 2 are making progress") != std::string::npos;
  });
  for (int look = 0; look < 3; ++look) {
    Words found = finding_names(shell_report(target));
    // Each of the two ranks has two or three busy threads, which do crowd a small machine.
    if (std::thread::hardware_concurrency() < 4) std::erase(found, "cpu-oversubscribed hazard");
    EXPECT_THAT(found, IsEmpty());
  }

  const int pid = rank_in(shell_report(target), 1)["pid"];
  kill(pid, SIGSTOP);
  Json report;
  wait_until("rank 0 to be held up",
             [&] { return !causes_in(report = shell_report(target)).empty(); });
  EXPECT_THAT(causes_in(report), ElementsAre("straggler [1]"));
  EXPECT_THAT(lines_of(shell(target)), Le(kScreen));
  expect_frames_of_eu_stack(rank_in(report, 1));
  if (const Json waiting = rank_in(report, 0); application.command[0].ends_with("python3")) {
    kill(waiting["pid"], SIGUSR1);
    const PythonStacks truth = faulthandler_stacks(job.wait_for("in <module>"));
    EXPECT_EQ(python_stacks(waiting), truth);
  }
  kill(pid, SIGCONT);

  make_it_crash(pid);
  job.finish();
  report = shell_report({scratch.path()});
  EXPECT_THAT(causes_in(report), ElementsAre(testing::EndsWith(" [1]")));
  const Outcome text = shell({scratch.path()});
  EXPECT_THAT(text.output, testing::StartsWith("Rank 1 of 2"));
  EXPECT_THAT(lines_of(text), Le(kScreen));
  std::cout << text.output;
}

INSTANTIATE_TEST_SUITE_P(Real, Applications, testing::ValuesIn(applications()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace mpiwhy::test
