// Ranks and jobs, from launchers' variables.
#include <gtest/gtest.h>

#include "inspect/rank_identity.h"
#include "known/launchers.h"

namespace mpiwhy {
namespace {

using namespace std::string_literals;

RankIdentity identify(const std::string& strings) {
  return identify_rank(parse_environment(strings));
}

const std::string kOpenMpi = "OMPI_COMM_WORLD_RANK=1\0OMPI_COMM_WORLD_SIZE=4\0PMIX_NAMESPACE=77\0"s;
const std::string kSlurm =
    "SLURM_PROCID=0\0SLURM_STEP_NUM_TASKS=2\0SLURM_JOB_ID=5\0SLURM_STEP_ID=3\0"s;

// The kernel's random bytes come just before the environment, and one may be an equals sign.
TEST(Environment, RandomBytesDoNotChangeTheJob) {
  EXPECT_EQ(identify("=\x91\x07\0"s + kOpenMpi).job, "77");
}

TEST(Environment, TheInnermostLauncherCounts) {
  EXPECT_EQ(identify(kSlurm).job, "5.3");
  EXPECT_EQ(identify(kSlurm + kOpenMpi).rank, 1);
  EXPECT_EQ(identify(kSlurm + "PMI_RANK=7\0PMI_SIZE=8\0MPI_LOCALNRANKS=8\0"s).rank, 7);
  EXPECT_EQ(identify("SLURM_PROCID=0\0"s).rank, std::nullopt);  // a batch script
}

TEST(Environment, ALauncherIsNotTakenForOneThatItImitates) {
  const std::string pals = "PALS_RANKID=5\0PALS_APID=a1\0"s;
  EXPECT_TRUE(identify(pals).launcher.starts_with("PALS"));
  EXPECT_EQ(identify(pals + kSlurm).launcher, "srun");
  EXPECT_EQ(identify(pals + kSlurm + "FLUX_TASK_RANK=5\0FLUX_JOB_SIZE=6\0"s).launcher, "flux run");
  EXPECT_EQ(identify(kOpenMpi + "JSM_NAMESPACE_RANK=1\0JSM_NAMESPACE_SIZE=4\0"s).launcher, "jsrun");
  EXPECT_EQ(identify("PMI_ID=3\0"s).rank, std::nullopt);
}

TEST(Environment, ASizeThatIsNotGivenComesFromAWorldThatTheRankFitsInto) {
  const RankIdentity identity = identify("PALS_RANKID=0\0PALS_LOCAL_SIZE=4\0"s);
  EXPECT_EQ(identity.size, std::nullopt);
  EXPECT_EQ(size_from_world(identity, 8), 8);
  EXPECT_EQ(size_from_world(identity, 1), std::nullopt);
  EXPECT_EQ(size_from_world(identify("PALS_RANKID=1\0"s), 1), std::nullopt);
  EXPECT_EQ(identify("PALS_RANKID=1\0PMI_SIZE=2\0"s).size, 2);
}

TEST(Environment, TheComponentsOfAHeterogeneousStepAreOneJob) {
  EXPECT_EQ(identify(kSlurm + "SLURM_SRUN_COMM_PORT=1\0"s).job,
            identify(kSlurm + "SLURM_SRUN_COMM_PORT=2\0"s).job);
}

TEST(Environment, HydraNamesTheHostInEitherOfTwoVariables) {
  const std::string hydra = "PMI_RANK=0\0PMI_SIZE=1\0MPI_LOCALNRANKS=1\0"s;
  EXPECT_EQ(identify(hydra + "PMI_HOSTNAME=n1\0"s).host, "n1");
  EXPECT_EQ(identify(hydra + "MPIR_CVAR_CH3_INTERFACE_HOSTNAME=n2\0"s).host, "n2");
}

TEST(Launchers, AStoredNameLeadsToItsRowAndAnyOtherNameToNone) {
  EXPECT_TRUE(launcher_named(identify(kSlurm).launcher)->has_scheduler());
  EXPECT_EQ(launcher_named(identify(kOpenMpi).launcher)->pmi_advice, "");
  EXPECT_EQ(launcher_named("aprun"), nullptr);
}

TEST(Launchers, AProgramIsKnownByItsWholeName) {
  for (const char* name : {"mpirun.openmpi", "mpiexec", "hydra_pmi_proxy", "srun",
                           "hydra_bstrap_pr", "flux-job", "flux-broker-12"})
    EXPECT_TRUE(is_launcher(name)) << name;
  for (const char* name : {"mpirunner", "ssh", "run", "flux", "flux-solver", "qrsh", ""})
    EXPECT_FALSE(is_launcher(name)) << name;
  EXPECT_TRUE(launcher_of_program("ssh").is_remote_shell());
  EXPECT_FALSE(launcher_of_program("ssh-agent").is_remote_shell());
}

TEST(Libraries, MpiIsKnownByItsWholeName) {
  for (const char* path : {"/lib/libmpi.so.40", "libmpich.so.12", "libmpi_cray.so"})
    EXPECT_TRUE(is_mpi_library(path)) << path;
  for (const char* path : {"libmpir.so.23", "libmpiwhy-watch.so", "/libmpi/libm.so"})
    EXPECT_FALSE(is_mpi_library(path)) << path;
}

}  // namespace
}  // namespace mpiwhy
