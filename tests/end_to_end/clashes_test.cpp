// symbol-clash, and other ways in which libraries do not fit together: from cores, and in `check`.
#include <gmock/gmock.h>

#include <filesystem>

#include "support/crash.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string clashing(const std::string& name) { return sample("libclash_" + name + ".so"); }

// The first library is opened for all, as with RTLD_GLOBAL.
Words opens(const std::string& first, const std::string& second, const std::string& call = "") {
  return Words{sample("opens_libraries"), "global=" + clashing(first),
               "local=" + clashing(second)} +
         (call.empty() ? Words() : Words{"call=" + call});
}

std::string cause_in(const Words& command, const Words& expected = {"symbol-clash cause"}) {
  const Scratch scratch;
  const Json report = report_checked_against_snapshot({crash(scratch, command).core});
  EXPECT_EQ(finding_names(report), expected) << report["findings"];
  return text_of(report["findings"].at(0));
}

TEST(Clashes, ANameThatLibcKeepsOnlyForOldProgramsIsNone) {
  const Scratch folder;
  write_file(folder / "step.c", "int step(int** cells) { return cells[3][1]; }");
  write_file(folder / "main.c",
             "int step(int**); int* cells[4]; int main(void) { return step(cells); }");
  const std::string build =
      "cc -O2 -shared -fPIC step.c -o libstep.so && cc main.c $PWD/libstep.so";
  ASSERT_EQ(run({{"sh", "-c", build}, {}, folder.path()}).status, 0);
  EXPECT_THAT(cause_in({folder / "a.out"}, {"null-dereference cause"}), HasSubstr("step()"));
}

TEST(Clashes, TwoReleasesOfABundledClass) {
  EXPECT_THAT(
      cause_in(opens("table_1", "table_2", "add_up_column")),
      AllOf(
          HasSubstr("libclash_table_2.so gets bundled::Column::sum() from libclash_table_1.so"),
          HasSubstr("Column has 16 bytes in libclash_table_1.so, but 32 in libclash_table_2.so")));
  EXPECT_THAT(cause_in(opens("table_1_stripped", "table_2_stripped", "add_up_column")),
              HasSubstr("different offsets"));
}

TEST(Clashes, OneReleaseThatIsBuiltTwiceIsNone) {
  for (const std::string other : {"table_2", "table_2_stripped"})
    cause_in(opens("table_2_debug", other, "add_up_nothing"), {"null-dereference cause"});
}

TEST(Clashes, AVendorsNamesakeThatHasReturned) {
  EXPECT_THAT(cause_in(opens("vendor", "transform", "transform_in_parallel")),
              AllOf(HasSubstr("libclash_transform.so gets make_plan() from libclash_vendor.so"),
                    HasSubstr("transform_in_parallel(), which is on the crashed stack, uses it")));
}

TEST(Clashes, TheUserThatGotWhatItWasLinkedWithIsNotBlamed) {
  EXPECT_THAT(cause_in({sample("opens_libraries"), "local=" + clashing("driver"), "call=drive"}),
              HasSubstr("libclash_solver.so gets order_nodes() from libclash_wide.so"));
}

TEST(Clashes, AGlobalThatTwoLibrariesDestroy) {
  EXPECT_THAT(
      cause_in(opens("journal_mpi", "journal_serial")),
      AllOf(HasSubstr("the global journal"),
            HasSubstr(
                "destroyed twice, by libclash_journal_mpi.so and by libclash_journal_serial.so")));
}

TEST(Clashes, TwoStringAbis) {
  EXPECT_THAT(cause_in({sample("string_user"), clashing("old_strings")}),
              HasSubstr("libclash_old_strings.so was built with the old C++ string ABI, and "
                        "string_user with the new"));
  EXPECT_EQ(run({{sample("string_user"), clashing("new_strings")}}).status, 0);
}

TEST(Clashes, AnExportedStaticLibstdcxx) {
  EXPECT_THAT(cause_in({sample("opens_libraries"), "local=" + clashing("shared_runtime"),
                        "call=print_number", "local=" + clashing("own_runtime"),
                        "call=print_number", "call=compare_words"},
                       {"symbol-clash cause", "duplicate-runtime hazard"}),
              HasSubstr("libclash_own_runtime.so exports its static copy of libstdc++"));
}

TEST(Clashes, ADestructorInAClosedLibrary) {
  EXPECT_THAT(cause_in({sample("opens_libraries"), "thread", "local=" + clashing("thread_state"),
                        "call=keep_state", "close"},
                       {"bad-address cause"}),
              AllOf(HasSubstr("a thread's destructor"), HasSubstr("in libclash_thread_"),
                    HasSubstr("RTLD_NODELETE")));
}

#ifndef __aarch64__  // There, a library may have been at that address.
TEST(Clashes, AGarbageCallbackIsNoClosedLibrary) {
  EXPECT_THAT(cause_in({sample("bad_pointer"), "garbage-callback"}, {"bad-address cause"}),
              AllOf(HasSubstr("the pointer is garbage"), testing::Not(HasSubstr("dlclose"))));
}
#endif

TEST(Clashes, OneSideAlignsByHand) {
  const Words expected = {"invalid-free cause"};
  EXPECT_THAT(cause_in({sample("aligned_by_hand"), "allocates"}, expected),
              HasSubstr("aligned by hand was freed as a plain one"));
  EXPECT_THAT(cause_in({sample("aligned_by_hand"), "frees"}, expected),
              HasSubstr("freed as if it had been aligned by hand"));
}

TEST(Clashes, ACoreStillHoldsTheMessageOfAFailedDlopen) {
  EXPECT_THAT(
      cause_in({sample("opens_libraries"), "local=libjemalloc.so.2"}, {"load-failure cause"}),
      HasSubstr("no room for its static TLS"));
  const Scratch scratch;
  const std::string core = crash(scratch, {sample("opens_libraries"), "local=libnothing.so"}).core;
  EXPECT_THAT(shell_report({core})["findings"], IsEmpty());
}

Json checked(const std::string& first, const std::string& second) {
  return shell_report(
      {"check", "--with", clashing(first), "--with", clashing(second), sample("opens_libraries")});
}

TEST(Clashes, CheckWarnsOfThoseThatMatter) {
  for (const auto& [first, second, words] : std::vector<std::array<std::string, 3>>{
           {"table_1", "table_2", "Column has 16 bytes"},
           {"vendor", "transform", "gets make_plan() from libclash_vendor.so"},
           {"journal_mpi", "journal_serial", "destroyed twice"},
           {"shared_runtime", "own_runtime", "static copy of libstdc++"}}) {
    const Json report = checked(first, second);
    ASSERT_THAT(finding_names(report), ElementsAre("symbol-clash hazard"))
        << first << report["findings"];
    EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(words));
  }
  EXPECT_THAT(checked("table_2_debug", "table_2")["findings"], IsEmpty());
}

TEST(Clashes, CheckIsQuietOnDebiansApplications) {
  for (const std::string program : {"gmx_mpi", "lmp"})
    EXPECT_THAT(shell_report({"check", program})["findings"], IsEmpty()) << program;
  const std::string torch =
      run({{"/usr/bin/python3", "-c", "import torch; print(torch._C.__file__, end='')"}}).output;
  EXPECT_THAT(shell_report({"check", "--with", torch, "/usr/bin/python3"})["findings"], IsEmpty());
}

}  // namespace
}  // namespace mpiwhy::test
