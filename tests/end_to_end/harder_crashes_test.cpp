// Crashes whose first explanation is the wrong one.
#include <gmock/gmock.h>

#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Json report_on(const Words& command, const Words& environment = {}) {
  const Scratch scratch;
  return shell_report({crash(scratch, command, environment).core});
}

TEST(HarderCrashes, DamageElsewhereDoesNotHideADoubleFree) {
  EXPECT_THAT(finding_names(report_on({sample("double_free"), "beside-damage"})),
              ElementsAre("double-free cause"));
}

TEST(HarderCrashes, AStrippedStaticProgramStillHasItsLastWords) {
  const Scratch scratch;
  ASSERT_EQ(run({{"cc", "-O2", "-s", "-static", "-D_GNU_SOURCE", "-I" + source_path("samples"),
                  source_path("samples/allocator/double_free.c"), "-o", scratch / "static"}})
                .status,
            0);
  const Json report = report_on({scratch / "static", "small"});
  EXPECT_THAT(report["ranks"][0]["crash"]["abort_message"].dump(),
              HasSubstr("double free detected"));
  EXPECT_THAT(finding_names(report), ElementsAre("double-free cause"));
}

TEST(HarderCrashes, ThePreloadToRemoveIsTheProxyAndNotItsHeap) {
  const Json report = report_on({sample("deepbind"), "plugin-frees", sample("libplugin.so")},
                                {"LD_PRELOAD=libtbbmalloc_proxy.so.2"});
  ASSERT_THAT(finding_names(report), ElementsAre("allocator-mismatch cause"));
  EXPECT_THAT(text_of(report["findings"][0]),
              AllOf(HasSubstr("Take libtbbmalloc_proxy"), Not(HasSubstr("Link the program"))));
}

TEST(HarderCrashes, ADirectCallOfFreeIsNotBlamedOnMalloc) {
  const Json report =
      report_on({"/usr/bin/python3", "-c",
                 "from ctypes import *; malloc = CDLL(None).malloc; malloc.restype = c_void_p\n"
                 "CDLL('libc.so.6').free(c_void_p(malloc(3000)))"},
                {"LD_PRELOAD=libjemalloc.so.2"});
  EXPECT_THAT(text_of(report["findings"].at(0)),
              HasSubstr("something called free of libc.so.6 directly"));
}

TEST(HarderCrashes, AFaultInsideMpiIsTracedToTheProgramsCall) {
  const Json report = report_on({sample("mpi_null.mpich"), "buffer"});
  EXPECT_THAT(text_of(report["findings"].at(0)), HasSubstr("the call of MPI_Allreduce in main()"));
}

}  // namespace
}  // namespace mpiwhy::test
