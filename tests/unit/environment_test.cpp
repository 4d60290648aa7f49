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

TEST(Launchers, AStoredNameLeadsToItsRowAndAnyOtherNameToNone) {
  EXPECT_TRUE(launcher_named(identify(kSlurm).launcher)->has_scheduler());
  EXPECT_EQ(launcher_named(identify(kOpenMpi).launcher)->pmi_advice, "");
  EXPECT_EQ(launcher_named("aprun"), nullptr);
}

TEST(Launchers, AProgramIsKnownByItsWholeName) {
  for (const char* name : {"mpirun.openmpi", "mpiexec", "hydra_pmi_proxy", "srun"})
    EXPECT_TRUE(is_launcher(name)) << name;
  for (const char* name : {"mpirunner", "ssh", "run", ""}) EXPECT_FALSE(is_launcher(name)) << name;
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
