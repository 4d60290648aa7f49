// The classifier of names, on real names and on their look-alikes.
#include "known/names.h"

#include <gtest/gtest.h>

#include "logs/frame_roles.h"

namespace mpiwhy {
namespace {

TEST(Names, AProgramsFunctionIsNotARuntimes) {
  for (const char* name :
       {"for_each_cell", "for_open_boundary", "mca_analysis", "MPIDriver::run()",
        "opal::Beam::track()", "__stress_update", "__member_count", "raise_level", "abort_run",
        "cfree_list", "pythonic", "stdev", "killpg_all"})
    EXPECT_FALSE(logs::is_runtime_frame({.function = name})) << name;
  for (const char* name :
       {"for_write_seq_lis", "for__signal_handler", "for_dealloc_allocatable", "mca_pml_ob1_recv",
        "MPIDI_CH3I_Progress", "opal_progress", "__strlen_avx2", "__memmove_evex_unaligned_erms",
        "raise", "abort.cold", "__GI_abort", "std::terminate()", "_int_free", "__cxa_throw",
        "_gfortran_st_write", "_PyEval_EvalFrameDefault", "<signal handler called>"})
    EXPECT_TRUE(logs::is_runtime_frame({.function = name})) << name;
}

TEST(Names, AProgramsLibraryIsNotARuntimes) {
  for (const char* path : {"/x/libdlib.so", "/x/libmpint.so", "/x/libompl.so.17", "/x/mca_solver",
                           "/x/libc-client.so", "/x/pythonic", "/libmpi/app"})
    EXPECT_FALSE(logs::is_runtime_frame({.module = path})) << path;
  for (const char* path : {"/x/libdl.so.2", "/x/libmpi_mpifh.so.40", "/x/libiomp5.so",
                           "/x/mca_btl_vader.so", "/x/libc-2.17.so", "libpthread-2.28.s",
                           "/x/python3.9", "/x/libtcmalloc_minimal.so.4", "/x/libstdc++.so.6"})
    EXPECT_TRUE(logs::is_runtime_frame({.module = path})) << path;
}

TEST(Names, AHandlerIsKnownByItsWholeName) {
  EXPECT_TRUE(is_function_of(Component::kSignalHandler, "print_backtrace"));
  EXPECT_FALSE(is_function_of(Component::kSignalHandler, "print_backtrace_of_particle"));
  EXPECT_TRUE(is_function_of(Component::kSignalTrampoline, "killpg@@GLIBC_2.2.5"));
}

TEST(Names, AnAllocatorsFunctionGivesItsPublicSymbol) {
  EXPECT_EQ(allocator_symbol_of("__GI___libc_free"), "free");
  EXPECT_EQ(allocator_symbol_of("cfree"), "free");
  EXPECT_EQ(allocator_symbol_of("_int_free_merge_chunk"), "free");
  EXPECT_EQ(allocator_symbol_of("je_malloc_default"), "malloc");
  EXPECT_EQ(allocator_symbol_of("operator delete[](void*)"), "_ZdaPv");
  EXPECT_EQ(allocator_symbol_of("operator new(unsigned long)"), "_Znwm");
  for (const char* name : {"free_grid", "_int_freeze", "operator newton()", "malloc_defaults"})
    EXPECT_EQ(allocator_symbol_of(name), std::nullopt) << name;
}

}  // namespace
}  // namespace mpiwhy
