// The blocks that mimalloc's own query disowns, and the forms of its version number.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/file.h"
#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

using testing::HasSubstr;

// MPIWHY_TEST_MIMALLOC names another build than Debian's.
std::string mimalloc_library() {
  const char* other = getenv("MPIWHY_TEST_MIMALLOC");
  return other != nullptr ? other : "libmimalloc.so.2";
}

void expect_owners(const Words& environment, const Words& names) {
  Program program({{sample("huge_block"), mimalloc_library()}, environment});
  const std::string output = program.wait_for("ready=1");
  for (const std::string& name : names) {
    const Truth truth = truth_in(output, name).value();
    const Json report = shell_report({"alloc", "--samples", "1", "--address", truth.address, "-p",
                                      std::to_string(program.pid())});
    const Json& pointer = report.at("ranks").at(0).at("allocator").at("pointer");
    if (truth.owner == "none") {
      EXPECT_NE(pointer.at("place"), "heap") << name;
      continue;
    }
    EXPECT_EQ(pointer.at("owner"), truth.owner) << name;
    if (name == "huge" || name == "middle" || name == "small") {
      EXPECT_EQ(pointer.at("certainty"), "proved") << name;
    }
  }
}

TEST(Mimalloc, OwnsAllOfAHugeBlockAndNothingBesideIt) {
  expect_owners({}, {"huge", "middle", "last", "behind", "in_large", "small", "libcs"});
}

TEST(Mimalloc, OwnsSmallBlocksInAHugeReservation) {
  expect_owners({"MIMALLOC_RESERVE_OS_MEMORY=2GiB"}, {"small", "in_large", "libcs"});
}

// The library here is a test double, with only the two functions that name mimalloc.
TEST(Mimalloc, EachFormOfItsVersionIsRead) {
  const Scratch scratch;
  write_file(scratch / "named.c",
             "int mi_version(void) { return NUMBER; }\n"
             "int mi_is_in_heap_region(void* p) { return 0; }\n"
             "void* __libc_malloc(unsigned long);\n"
             "void* malloc(unsigned long size) { return __libc_malloc(size); }\n");
  for (const auto& [number, version] : {std::pair{209, "2.0.9"},
                                        {3011, "3.0.11"},
                                        {3208, "3.2.8"},
                                        {10911, "1.9.11"},
                                        {30401, "3.4.1"}}) {
    const std::string library = scratch / fmt::format("lib{}.so", number);
    ASSERT_EQ(run({{"gcc", "-O2", "-shared", "-fPIC", fmt::format("-DNUMBER={}", number),
                    scratch / "named.c", "-o", library}})
                  .status,
              0);
    Program program({{"sh", "-c", "echo ready; kill -STOP $$"}, {"LD_PRELOAD=" + library}});
    program.wait_for("ready");
    EXPECT_THAT(shell({"alloc", "--samples", "1", "-p", std::to_string(program.pid())}).output,
                HasSubstr(fmt::format("mimalloc {}", version)));
  }
}

}  // namespace
}  // namespace mpiwhy::test
