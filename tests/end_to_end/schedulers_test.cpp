// --job and -p under each scheduler: real Slurm and Grid Engine, and test doubles of the others.
// Each job has one rank on n1 and one on n2.
#include <fmt/core.h>

#include "support/hosts.h"
#include "support/outside_truth.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kDeadlock = "mpi-deadlock [0,1]";

// A folder with these commands of tests/doubles/scheduler.sh, or with others that a test writes.
class Clients {
 public:
  void add(const Words& names) const {
    for (const std::string& name : names)
      std::filesystem::create_symlink(source_path("tests/doubles/scheduler.sh"), folder_ / name);
  }
  void write(const std::string& name, const std::string& script) const {
    write_file(folder_ / name, "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(folder_ / name, std::filesystem::perms::owner_all);
  }
  // Also hides the real Slurm's, which would look for a cluster.
  void without_slurm() const { write("squeue", "echo 'Invalid job id specified' >&2; exit 1"); }

  const Scratch& folder() const { return folder_; }
  Words on_path() const { return {"env", "PATH=" + folder_.path() + ":/usr/bin:/bin"}; }
  std::string file(const std::string& name) const {
    return read_whole_file(folder_ / name).value_or("");
  }
  std::string errors_of(const std::string& job, const Words& variables = {}) const {
    return run({on_path() + variables + Words{mpiwhy_path(), "--job", job}}).errors;
  }

 private:
  Scratch folder_;
};

TEST(JobIds, WhatCannotBeReadIsSaidInTheSchedulersTerms) {
  const Clients clients;
  clients.without_slurm();
  clients.add({"qstat", "pbs_tmrsh", "bjobs", "flux", "ssh"});
  for (const auto& [id, words] : std::vector<std::pair<std::string, std::string>>{
           {"4712[]", "is an array: name one of its tasks, as in --job '4712[1]'"},
           {"lsf:4712", "as in --job '4712[2]'"},
           {"pbs:4713", "is not running, but in state Q"},
           {"lsf:4713", "is not running, but PEND"},
           {"ƒWaits", "is not running, but SCHED"},
           {"9", "squeue says: Invalid job id specified; qstat says: qstat: Unknown Job Id 9"},
           {"pbs:4711", "Run mpiwhy on that node"},
           {"lsf:4711", "in a shell that battach opens"},
           {"sge:4711", "qstat is not in PATH"},
           {"4711,4712", "is not a job id"},
           {"4711[1-2]", "is not a job id"},
           {"lsf:4711.0", "is not a job id"}})
    EXPECT_THAT(clients.errors_of(id), HasSubstr(words)) << id;
}

TEST(JobIds, TheSchedulerIsNotChosenByTheFirstQstatOrByAWrapper) {
  const Clients pbs;
  pbs.add({"qstat", "pbs_tmrsh"});
  const Clients first;
  first.add({"ssh", "bjobs"});
  first.without_slurm();
  first.write("qrsh", "exit 1");
  first.write("qstat", "echo '<job_info></job_info>'");
  const std::string path =
      fmt::format("PATH={}:{}:/usr/bin:/bin", first.folder().path(), pbs.folder().path());
  EXPECT_THAT(first.errors_of("4713", {path, "SGE_ROOT=/"}), HasSubstr("in state Q"));
  EXPECT_THAT(first.errors_of("4713", {path, "LSF_ENVDIR=/"}), HasSubstr("but PEND"));
  first.write("squeue", "echo 4713 PENDING  0 4713");
  EXPECT_THAT(first.errors_of("4713", {path}), HasSubstr("but PENDING"));
}

TEST(JobIds, SrunGetsWhatAuthenticatesItAndAnOldOneIsRefused) {
  const Clients clients;
  clients.write("squeue", "echo CLUSTER: far; echo 7 RUNNING n1 0 7");
  clients.write("srun", R"(echo "slurm $VERSION"; env >"$0.env"; echo "$@" >"$0.words")");
  clients.errors_of("7", {"VERSION=23.11.4", "SLURM_JWT=a", "SLURM_SACK_SOCKET=b",
                          "SLURM_CLUSTERS=far", "SLURM_NTASKS=9"});
  EXPECT_THAT(clients.file("srun.env"),
              AllOf(HasSubstr("SLURM_JWT=a"), HasSubstr("SLURM_SACK_SOCKET=b"),
                    HasSubstr("SLURM_CLUSTERS=far"), Not(HasSubstr("SLURM_NTASKS"))));
  EXPECT_THAT(clients.file("srun.words"), Not(HasSubstr("--gres")));
  clients.errors_of("7", {"VERSION=21.08.8"});
  EXPECT_THAT(clients.file("srun.words"), HasSubstr("--mem=0 --gres=none"));
  EXPECT_THAT(clients.errors_of("7", {"VERSION=20.02.7"}),
              AllOf(HasSubstr("Slurm 20.02"), HasSubstr("--launcher ssh")));
}

TEST(JobIds, BlaunchIsNotUsedWhereATasksEndKillsTheJob) {
  const Clients clients;
  clients.add({"bjobs", "blaunch", "ssh"});
  clients.errors_of("4711", {"LSB_JOBID=4711", "LSB_DJOB_RTASK_GONE_ACTION=KILLJOB_TASKDONE"});
  EXPECT_THAT(clients.file("calls"), AllOf(HasSubstr("ssh -x"), Not(HasSubstr("blaunch"))));
}

class TwoRanks : public Hosts {
 protected:
  TwoRanks() { hosts_of_ranks_ = {"n1", "n2"}; }

  // One sample is enough to show which ranks are found.
  void expect_ranks(const MpiJob& job, const std::string& host, const Words& arguments) const {
    const Json report = report_on(host, arguments + Words{"--samples", "1"});
    ASSERT_EQ(hosts_in(report), hosts_of_ranks_) << join(arguments, " ") << report["unread"];
    for (int rank = 0; rank < 2; ++rank) {
      EXPECT_EQ(rank_in(report, rank)["pid"], job.pid(rank));
      EXPECT_EQ(rank_in(report, rank)["size"], 2);
    }
  }

  static Words pid_of(const MpiJob& job, int rank) { return {"-p", std::to_string(job.pid(rank))}; }

  // Runs the command, and then prints what a batch job writes to that file.
  static Words following(const std::string& file) {
    return {"sh", "-c", R"("$@" >&2 && exec tail -s 0.1 -F "$0")", file};
  }
};

class OnDoubles : public TwoRanks {
 protected:
  void SetUp() override {
    start("ssh");
    clients_.without_slurm();
    before_mpiwhy_ = clients_.on_path() + Words{"HOME=" + clients_.folder().path()};
    write_file(home_ / "nodes", "n1.example.org\nn2.example.org\n");
  }

  // Hydra stands in for the scheduler's daemons, on the login host.
  MpiJob start_job(const Words& variables, const std::string& launcher,
                   const std::string& name) const {
    return {on("login") + Words{"mpirun.mpich", "-pmi-port", "-hosts", "n1,n2", "-n", "2", "env"} +
                variables + Words{source_path("tests/doubles/launcher.sh"), launcher, name, "2"} +
                ring("mpich"),
            2};
  }

  Words in_pbs(const std::string& id) const {
    return {"PBS_JOBID=" + id + ".server", "PBS_JOBCOOKIE=secret", "PBS_ENVIRONMENT=PBS_BATCH",
            "PBS_NODEFILE=" + home_ / "nodes"};
  }

  const Clients clients_;
};

TEST_F(OnDoubles, PbsFromALoginNodeAndThroughItsTaskManagers) {
  clients_.add({"qstat", "pbs_tmrsh", "pbs_attach"});
  const MpiJob other = start_job(in_pbs("4712[1]"), "pals", "a1");
  const MpiJob job = start_job(in_pbs("4712[2]"), "pals", "a2");
  expect_ranks(job, "login", {"--job", "4712[2]"});
  EXPECT_THAT(clients_.file("calls"), HasSubstr("pbs_attach -j 4712[2].server"));
  clients_.add({"ssh"});
  expect_ranks(job, "n1", {"--job", "4712[2].server"});
  clients_.write("mpiexec", "echo ready; read line");  // PALS's has no rank below it.
  Program pals({on("n1") + noting_pid() + Words{"env"} + in_pbs("4712[2]") +
                Words{clients_.folder() / "mpiexec"}});
  pals.wait_for("ready");
  expect_ranks(job, "n1", {"-p", launcher_pid()});
  // Torque, on a node that may not ask the server.
  for (const char* name : {"qstat", "pbs_tmrsh"}) std::filesystem::remove(clients_.folder() / name);
  clients_.add({"pbsdsh"});
  expect_ranks(job, "n1", pid_of(job, 0));
  EXPECT_EQ(clients_.file("job-output"), "");
  for (const auto& entry : std::filesystem::directory_iterator(clients_.folder().path()))
    EXPECT_THAT(entry.path().filename(), Not(HasSubstr("answer")));
}

TEST_F(OnDoubles, LsfFromALoginNodeAndThroughBlaunch) {
  clients_.add({"bjobs", "blaunch"});
  const MpiJob job = start_job({"LSB_JOBID=4712", "LSB_JOBINDEX=2"}, "jsrun", "1");
  expect_ranks(job, "login", {"--job", "4712[2]"});
  clients_.add({"ssh"});
  expect_ranks(job, "n2", pid_of(job, 1));
}

TEST_F(OnDoubles, FluxForABatchJobForARankInItAndForFluxRun) {
  clients_.add({"flux", "ssh"});
  const MpiJob job = start_job({"FLUX_JOB_ID=ƒBatch", "FLUX_URI=local:///batch"}, "flux", "Step");
  expect_ranks(job, "login", {"--job", "ƒBatch"});
  expect_ranks(job, "n1", pid_of(job, 0));
  clients_.write("flux-job", "echo ready; read line");
  Program attached(
      {on("login") + noting_pid() +
       Words{"env", "FLUX_URI=local:///batch", clients_.folder() / "flux-job", "attach", "ƒStep"}});
  attached.wait_for("ready");
  expect_ranks(job, "login", {"-p", launcher_pid()});
}

// Open MPI's ssh does not pass the job's variables on.
TEST_F(OnDoubles, ARankThatCameOverSshIsNotTakenForDead) {
  clients_.add({"qstat", "pbs_tmrsh"});
  const MpiJob job(on("n1") + in_pbs("4711") +
                       Words{"mpirun.openmpi", "--allow-run-as-root", "--mca", "ras", "^tm",
                             "--bind-to", "none", "-H", "n1,n2"} +
                       ring("openmpi"),
                   2);
  expect_cause("login", {"--job", "4711"}, kDeadlock);
}

// The parameter is a folder of packages, or empty for the Slurm that is installed.
class EachSlurm : public TwoRanks, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { start("slurm", GetParam()); }

  // A step of these takes all of the job's memory.
  static Words component() { return {"--nodes=1", "--ntasks=1", "--mem=200"}; }
  static Words srun() { return {"srun", "--mpi=pmi2"}; }
  std::string first_job() const {
    const Outcome jobs = run({on("login") + Words{"squeue", "-h", "--sort=i", "--format=%A"}});
    return jobs.output.substr(0, jobs.output.find('\n'));
  }
};

TEST_P(EachSlurm, AHeterogeneousJobIsOneJobByAnyOfItsNames) {
  const MpiJob job(on("login") + noting_pid() + srun() + component() + ring("mpich") + Words{":"} +
                       component() + ring("mpich"),
                   2);
  const std::string leader = first_job();
  expect_cause("login", {"--job", leader}, kDeadlock);
  expect_ranks(job, "login", {"--job", std::to_string(std::stoi(leader) + 1)});
  expect_ranks(job, "login", {"--job", leader + "+1"});
  expect_ranks(job, "login", {"-p", launcher_pid()});
  const Outcome hint =
      run({on("n1") + gdb() + Words{"-batch"} + pid_of(job, 0) + Words{"-ex", "mpiwhy rank 1"}});
  EXPECT_THAT(hint.output, HasSubstr("--jobid=" + leader + " --het-group=1 --overlap"))
      << hint.errors;
}

// Slurm's PMI-2 does not connect the ranks of such a step, so these have no MPI.
TEST_P(EachSlurm, AHeterogeneousStepIsFoundFromItsSrun) {
  const Words rank = {"sh", "-c", "echo rank=$SLURM_PROCID pid=$$ ready=1; exec sleep 200"};
  const MpiJob job(on("login") + Words{"salloc", "--nodes=2", "--mem=200"} + noting_pid() +
                       Words{"srun"} + component() + rank + Words{":"} + component() + rank,
                   2);
  expect_ranks(job, "login", {"-p", launcher_pid()});
}

// The last task keeps the array's own id. The other holds the nodes' second processors.
TEST_P(EachSlurm, TheTaskThatHasItsArraysIdIsFoundFromARank) {
  const std::string script =
      "test $SLURM_ARRAY_TASK_ID = 1 || exec sleep 200; " + join(srun() + ring("mpich"), " ");
  const MpiJob job(on("login") + following(home_ / "out.1") +
                       Words{"sbatch", "--array=0-1", "--nodes=2", "--output", home_ / "out.%a",
                             "--wrap", script},
                   2);
  expect_ranks(job, "n2", pid_of(job, 1));
  const Outcome arrays = run({on("login") + Words{"squeue", "-h", "--format=%F"}});
  const std::string array = arrays.output.substr(0, arrays.output.find('\n'));
  expect_ranks(job, "login", {"--job", array + "_1"});
  EXPECT_THAT(report_on("login", {"--job", array})["unread"].dump(), HasSubstr("is an array"));
}

INSTANTIATE_TEST_SUITE_P(Schedulers, EachSlurm,
                         testing::ValuesIn(Words{""} + from_matrix("slurm-")),
                         [](const auto& each) { return std::to_string(each.index); });

// The parameter is Intel MPI's folder.
class UnderIntelsHydra : public TwoRanks, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { start("ssh"); }

  // Intel MPI has MPICH's binary interface, under another file name.
  MpiJob start_job(const Words& options) const {
    const std::string& root = GetParam();
    std::filesystem::create_symlink(root + "/lib/libmpi.so.12", home_ / "libmpich.so.12");
    return {on("login") + noting_pid() +
                Words{"env", "I_MPI_ROOT=" + root, "I_MPI_FABRICS=ofi", "FI_PROVIDER=tcp",
                      "FI_PROVIDER_PATH=" + root + "/lib",
                      "LD_LIBRARY_PATH=" + home_.path() + ":" + root + "/lib"} +
                options +
                Words{root + "/bin/mpiexec.hydra", "-hosts", "n1,n2", "-ppn", "1", "-n", "2"} +
                ring("mpich"),
            2};
  }
};

TEST_P(UnderIntelsHydra, TheLauncherAndARankLeadToAllNodes) {
  const MpiJob job = start_job({});
  expect_ranks(job, "login", {"-p", launcher_pid()});
  expect_ranks(job, "n2", pid_of(job, 1));
}

TEST_P(UnderIntelsHydra, AProxyThatAnotherStartedIsReached) {
  const MpiJob job = start_job({"I_MPI_HYDRA_BRANCH_COUNT=1"});
  EXPECT_EQ(run({on("n1") + Words{"pgrep", "-x", "ssh"}}).status, 0);
  expect_ranks(job, "login", {"-p", launcher_pid()});
}

INSTANTIATE_TEST_SUITE_P(Schedulers, UnderIntelsHydra, testing::ValuesIn(from_matrix("intel")),
                         [](const auto& each) { return std::to_string(each.index); });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(UnderIntelsHydra);

class OnGridEngine : public TwoRanks, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    start("gridengine", GetParam());
    clients_.add({"ssh"});
    before_mpiwhy_ = clients_.on_path();
  }

  MpiJob submit(const Words& options, const std::string& output) const {
    return {on("login") + following(home_ / output) +
                Words{"qsub", "-V", "-j", "y", "-b", "y", "-o", home_ / "out.$JOB_ID.$TASK_ID"} +
                options + Words{"mpirun.mpich", "-hosts", "n1,n2", "-n", "2"} + ring("mpich"),
            2};
  }

  const Clients clients_;
};

TEST_P(OnGridEngine, AJobAndAnArraysTaskAreFoundThroughQrsh) {
  const MpiJob plain = submit({"-pe", "tight", "4"}, "out.1.0");
  const MpiJob task = submit({"-pe", "tight", "4", "-t", "2-3"}, "out.2.2");
  expect_cause("login", {"--job", "1"}, kDeadlock);
  expect_ranks(plain, "n2", pid_of(plain, 1));
  expect_ranks(task, "login", {"--job", "2.2"});
  expect_ranks(task, "n1", pid_of(task, 0));
  EXPECT_THAT(report_on("login", {"--job", "sge:2.3"})["unread"].dump(),
              HasSubstr("no running task"));
}

// Grid Engine kills a job if a task of it dies of a signal, and kills a task whose qrsh has died.
TEST_P(OnGridEngine, TheJobSurvivesTheDeathOfMpiwhyAndOfACollector) {
  const MpiJob job = submit({"-pe", "tight", "4"}, "out.1.0");
  const auto processes = [&](const std::string& host) {
    const std::string found = run({on(host) + Words{"pgrep", "-x", "mpiwhy"}}).output;
    const auto pids = split(found, "\n");
    return Words(pids.begin(), pids.end());
  };
  Program reading(
      {on("login") + noting_pid() + Words{mpiwhy_path(), "--job", "1", "--samples", "16"}});
  wait_until("collectors",
             [&] { return processes("n1").size() > 1 && processes("n2").size() > 1; });
  run({on("n2") + Words{"kill", "-KILL", processes("n2").at(1)}});
  run({on("login") + Words{"kill", "-KILL", launcher_pid()}});
  wait_until("their end", [&] { return processes("n1").empty() && processes("n2").empty(); });
  sleep(8);  // The nodes report to the master every 2 s.
  EXPECT_THAT(read_whole_file(home_ / "sge/qmaster/messages").value(), Not(HasSubstr("killing")));
  expect_ranks(job, "login", {"--job", "1"});
}

TEST_P(OnGridEngine, ALooseEnvironmentWithoutSshGetsAdvice) {
  Program waiting({on("login") + following(home_ / "out") +
                   Words{"qsub", "-N", "loose", "-b", "y", "-o", home_ / "out", "-pe", "loose", "4",
                         "echo ready; sleep 200"}});
  waiting.wait_for("ready\n");
  EXPECT_THAT(report_on("login", {"--job", "1"})["unread"].dump(),
              AllOf(HasSubstr("didn't accept task"), HasSubstr("control_slaves")));
}

INSTANTIATE_TEST_SUITE_P(Schedulers, OnGridEngine, testing::ValuesIn(from_matrix("gridengine")),
                         [](const auto& each) { return std::to_string(each.index); });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OnGridEngine);

}  // namespace
}  // namespace mpiwhy::test
