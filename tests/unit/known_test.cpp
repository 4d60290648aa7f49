// What is in no table of src/known is unknown.
#include <gtest/gtest.h>

#include <fstream>

#include "inspect/inspect.h"
#include "known/allocators.h"
#include "known/names.h"
#include "known/runtimes.h"
#include "support/crash.h"
#include "target/live_process.h"

namespace mpiwhy::test {
namespace {

// A process that waits in MPI_Barrier, in a library that also exports `marker`.
Snapshot inspect_in_mpi_with(const std::string& marker) {
  const Scratch folder;
  std::ofstream(folder / "mpi.c") << "#include <unistd.h>\n"
                                  << "int PMPI_Init(void) { return 0; }\n"
                                  << "int " << marker << "(void) { return 0; }\n"
                                  << "int MPI_Barrier(int world) {\n"
                                     "  write(1, \"ready\\n\", 6);\n"
                                     "  return read(0, &world, 1);\n"
                                     "}\n";
  std::ofstream(folder / "main.c") << "int MPI_Barrier(int);\n"
                                      "int main(void) { return MPI_Barrier(0x44000000) < 0; }\n";
  const std::string library = folder / "libmpi.so";
  EXPECT_EQ(run({{"cc", "-shared", "-fPIC", "-o", library, folder / "mpi.c"}}).status, 0);
  EXPECT_EQ(run({{"cc", "-o", folder / "main", folder / "main.c", library}}).status, 0);
  Program program({{folder / "main"}});
  program.wait_for("ready");
  ImageStore images("", {});
  return inspect(*sample_process(program.pid()), images, {.use_replica = false});
}

TEST(Known, AnMpiInNoRowIsNotReadAsMpich) {
  const Snapshot mpich = inspect_in_mpi_with("MPIR_Dup_fn");
  ASSERT_NE(mpich.mpi_library(), nullptr);
  EXPECT_EQ(mpich.mpi_library()->runtime->family, "MPICH");
  EXPECT_TRUE(mpich.threads.at(0).mpi);

  const Snapshot other = inspect_in_mpi_with("vendor_mpi_version");
  EXPECT_EQ(other.mpi_library(), nullptr);
  EXPECT_FALSE(other.mpi);
  EXPECT_FALSE(other.threads.at(0).mpi);
}

TEST(Known, LibrariesAreKnownByTheNamesThatDistributionsGiveThem) {
  for (const char* name : {"libmpichfort.so.12.2.2", "libmpi_mpifh.so.40", "libmpi_cray.so.12",
                           "mca_pml_ob1.so", "libpsm2.so.2"})
    EXPECT_TRUE(is_library_of(Component::kMpi, name)) << name;
  for (const char* name : {"libopenblasp-r0.3.21.so", "libscipy_openblas64_-56d6093b.so",
                           "libnccl.so.2", "libcuda.so.1"})
    EXPECT_TRUE(has_helper_threads(name)) << name;
  EXPECT_FALSE(has_helper_threads("libblister.so"));
  EXPECT_TRUE(is_c_library("/lib64/libc-2.17.so"));
  EXPECT_FALSE(is_c_library("libc++.so.1"));
}

TEST(Known, AnAllocatorsOwnFunctionsMatchByWholeWords) {
  for (const char* name : {"mi_malloc", "tc_newarray", "scalable_aligned_malloc", "rallocx"})
    EXPECT_TRUE(is_own_allocating_function(name)) << name;
  for (const char* name : {"sdallocx", "tc_renewal", "grid_malloc"})
    EXPECT_FALSE(is_own_allocating_function(name)) << name;
  EXPECT_TRUE(is_own_releasing_function("sdallocx"));
  EXPECT_FALSE(is_own_releasing_function("mi_freeze"));
}

}  // namespace
}  // namespace mpiwhy::test
