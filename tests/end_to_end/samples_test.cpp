// The crashing samples, against what each sample itself printed. The shell reads every sample's
// core in every build. The debuggers take turns, so that each meets every sample and every build.
#include <gmock/gmock.h>

#include <array>

#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::HasSubstr;

// In `command` and `preload`, @ stands for the folder of the build under test.
struct Scenario {
  std::string name;
  std::string command;
  std::string preload;
  Words findings;
  Words mentions;  // what the first finding must name
};

const std::vector<Scenario>& scenarios() {
  const Words mismatch = {"allocator-mismatch cause"};
  const Words twice = {"double-free cause"};
  const Words corrupt = {"heap-corruption cause"};
  const Words invalid = {"invalid-free cause"};
  const Words overflow = {"stack-overflow cause"};
  const Words null = {"null-dereference cause"};
  const Words bad = {"bad-address cause"};
  const std::string standin = "@libstandin.so";
  const std::string jemalloc = "libjemalloc.so.2";
  const std::string tcmalloc = "libtcmalloc_minimal.so.4";
  static const std::vector<Scenario> all = {
      {"partial_preload",
       "partial_preload",
       standin,
       mismatch,
       {"aligned_alloc", "LD_PRELOAD", "main arena"}},
      {"partial_preload_thread", "partial_preload thread", standin, mismatch, {"thread's arena"}},
      {"aligned_new", "aligned_new", standin, mismatch, {"for libstdc++", "aligned_alloc"}},
      {"linked_in", "linked_in", "", mismatch, {"linked in statically", "aligned_alloc"}},
      {"new_and_free",
       "new_and_free",
       standin + ":" + tcmalloc,
       mismatch,
       {"operator new[] and free", "tcmalloc 2."}},
      {"deepbind_plugin_frees",
       "deepbind plugin-frees @libplugin.so",
       jemalloc,
       mismatch,
       {"libplugin.so was opened with RTLD_DEEPBIND", "jemalloc 5."}},
      {"deepbind_host_frees",
       "deepbind host-frees @libplugin.so",
       jemalloc,
       mismatch,
       {"libplugin.so was opened with RTLD_DEEPBIND"}},
      {"release_in_plugin_mimalloc",
       "deepbind plugin-frees-and-counts @libplugin.so",
       "libmimalloc.so.2",
       mismatch,
       {"RTLD_DEEPBIND", "mimalloc 2."}},
      {"release_in_plugin_tcmalloc",
       "deepbind plugin-frees-and-counts @libplugin.so",
       tcmalloc,
       mismatch,
       {"RTLD_DEEPBIND", "tcmalloc 2."}},
      {"release_in_plugin_tbb",
       "deepbind plugin-frees-and-counts @libplugin.so",
       "libtbbmalloc_proxy.so.2",
       mismatch,
       {"RTLD_DEEPBIND", "TBB malloc 20"}},
      {"release_mimalloc",
       "lost_pointer passed-on libmimalloc.so.2 mi_malloc",
       "",
       mismatch,
       {"mimalloc 2."}},
      {"release_tcmalloc",
       "lost_pointer passed-on " + tcmalloc + " tc_malloc",
       "",
       mismatch,
       {"tcmalloc 2."}},
      {"release_tbb",
       "lost_pointer passed-on libtbbmalloc.so.2 scalable_malloc",
       "",
       mismatch,
       {"TBB malloc 20"}},
      {"release_stack",
       "lost_pointer passed-on-stack libmimalloc.so.2 mi_malloc",
       "",
       invalid,
       {"on the stack"}},
      {"hidden_allocator",
       "hidden_allocator @libhidden_plugin.so",
       "",
       mismatch,
       {"libhidden_plugin.so has an allocator of its own"}},
      {"second_libc", "second_libc @libplugin.so", "", mismatch, {"dlmopen"}},
      {"mimalloc_block", "own_interface libmimalloc.so.2 mi_malloc", "", mismatch, {"mimalloc 2."}},
      {"tbb_block",
       "own_interface libtbbmalloc.so.2 scalable_malloc",
       "",
       mismatch,
       {"TBB malloc 20"}},

      {"double_free_small", "double_free small", "", twice, {"tcache"}},
      {"double_free_fast", "double_free fast", "", twice, {"fast bin"}},
      {"double_free_medium", "double_free medium", "", twice},
      {"double_free_merged", "double_free merged", "", twice, {"merged"}},
      {"double_free_huge", "double_free huge", "", twice, {"not mapped"}},
      {"double_free_trimmed", "double_free trimmed", "", twice, {"has shrunk"}},
      {"double_free_thread", "double_free thread", "", twice, {"thread's arena"}},
      {"double_free_under_profiler", "double_free medium", "@libcounting.so", twice},
      {"overrun_free_next", "heap_overrun free-next", "", corrupt, {"0x7979797979797979"}},
      {"overrun_free_same", "heap_overrun free-same", "", corrupt, {"0x7979797979797979"}},
      {"overrun_malloc", "heap_overrun malloc", "", corrupt, {"0x7878787878787878"}},
      {"overrun_large", "heap_overrun before-large", "", corrupt, {"header of a large block"}},
      {"free_stack", "invalid_free stack", "", invalid, {"on the stack"}},
      {"free_static", "invalid_free static", "", invalid, {"static data"}},
      {"free_middle", "invalid_free middle", "", invalid, {"64 bytes into the block"}},
      {"free_middle_of_large", "invalid_free middle-of-large", "", invalid, {"middle of a block"}},
      {"free_member", "invalid_free member", "", invalid, {"64 bytes into the block"}},
      {"realloc_middle", "invalid_free realloc", "", invalid, {"realloc"}},
      {"free_stack_jemalloc", "invalid_free stack", jemalloc, invalid, {"on the stack"}},
      {"free_static_tcmalloc", "invalid_free static", tcmalloc, invalid, {"static data"}},
      {"free_stack_with_a_split",
       "invalid_free stack",
       standin + ":" + tcmalloc,
       {"invalid-free cause", "allocator-split hazard"}},
      {"recursion", "stack_overflow recursion", "", overflow, {"recursion", "ulimit -s"}},
      {"recursion_on_thread", "stack_overflow thread", "", overflow, {"OMP_STACKSIZE"}},
      {"large_frame", "stack_overflow large-frame", "", overflow, {"large local"}},
      {"coroutine", "stack_overflow coroutine", "", overflow, {"coroutine"}},
      {"null_read", "bad_pointer null-read", "", null, {"read 0x18"}},
      {"null_write", "bad_pointer null-write", jemalloc, null, {"wrote to 0x8"}},
      {"null_call", "bad_pointer null-call", "", null, {"function pointer"}},
      {"null_strlen", "bad_pointer null-strlen", "", null, {"was called by"}},
      {"unmapped", "bad_pointer unmapped", "", bad, {"not mapped"}},
      {"read_only", "bad_pointer read-only", "", bad, {"read-only"}},
      {"garbage", "bad_pointer garbage", "", bad, {"0x4142434445464748"}},
      {"smashed", "bad_pointer smashed", "", bad, {"return address"}},
      {"misaligned", "bad_pointer misaligned", "", bad, {"not aligned"}},
      {"assertion", "gives_up assert", "", {"program-error cause"}},
#ifndef __aarch64__  // There, a division by zero gives 0.
      {"division", "gives_up divide", "", {"arithmetic-error cause"}},
#endif
      {"two_openmp",
       "two_runtimes libgomp.so.1 libomp.so.5",
       "",
       {"duplicate-runtime hazard"},
       {"libgomp", "libomp"}},
      {"one_openmp", "two_runtimes libgomp.so.1", "", {}},
      {"wrong_mpi",
       "wrong_mpi",
       "libmpi.so.40",
       {"mpi-abi-mismatch cause", "duplicate-runtime hazard"},
       {"built for MPICH", "Open MPI"}},
  };
  return all;
}

// Any two of the three flags meet in one of these builds.
constexpr std::array kBuilds = {"stripped_pie_lazy", "stripped_fixed_now", "debug_pie_now",
                                "debug_fixed_lazy"};

enum class Debugger { kGdbOnCore, kLldbOnCore, kGdbLive, kLldbLive };
constexpr std::size_t kDebuggers = 4;
static_assert(kBuilds.size() >= kDebuggers, "a sample would not meet every debugger");

using SampleCase = std::tuple<std::size_t, std::size_t>;  // indexes of a scenario and a build

class Samples : public testing::TestWithParam<SampleCase> {
 protected:
  Samples() {
    for (const std::string_view word : split(scenario_.command, " ")) {
      launch_.command.push_back(
          in_folder((launch_.command.empty() ? "@" : "") + std::string(word)));
    }
    if (!scenario_.preload.empty())
      launch_.environment = {"LD_PRELOAD=" + in_folder(scenario_.preload)};
  }

  static std::string in_folder(const std::string& word) {
    return word.starts_with('@')
               ? sample(
                     join({"variants", kBuilds.at(std::get<1>(GetParam())), word.substr(1)}, "/"))
               : word;
  }

  void check(const std::string& front, const Json& report, const std::string& printed) {
    SCOPED_TRACE(front + ": " + report.at("findings").dump(2));
    ASSERT_EQ(finding_names(report), scenario_.findings);
    EXPECT_EQ(report.at("unread"), Json::array());
    for (const std::string& words : scenario_.mentions)
      EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(words));
    Words conclusions;
    for (const Json& finding : report["findings"]) {
      EXPECT_FALSE(finding.at("evidence").empty());
      EXPECT_FALSE(finding.at("fix").empty());
      conclusions.push_back(finding.at("certainty").dump() + finding.at("summary").dump());
    }
    if (!first_conclusions_) first_conclusions_ = conclusions;
    EXPECT_EQ(conclusions, *first_conclusions_);
    check_truth(report.at("ranks").at(0), printed);
  }

  void check_truth(const Json& rank, const std::string& printed) const {
    ASSERT_TRUE(rank.at("crash").is_object());
    if (const auto truth = truth_in(printed, "address")) {
      EXPECT_EQ(rank["crash"].at("address"), truth->address);
    }
    const auto truth = truth_in(printed, "pointer");
    EXPECT_EQ(truth.has_value(), printed_pointer_.value_or(truth.has_value()));
    if (!truth) return;
    const Json& pointer = rank.at("allocator").at("pointer");
    ASSERT_TRUE(pointer.is_object());
    EXPECT_EQ(pointer.at("address"), truth->address);
    // The sample asks dlsym, which names a profiler or a proxy rather than the heap behind it.
    const bool profiled = truth->owner.ends_with("libcounting.so");
    if (profiled) {
      EXPECT_THAT(pointer.at("owner").dump(), HasSubstr("/libc.so.6"));
    } else if (truth->owner.find("libtbbmalloc_proxy") != std::string::npos) {
      EXPECT_THAT(pointer.at("owner").dump(), HasSubstr("/libtbbmalloc.so"));
    } else {
      EXPECT_EQ(pointer.at("owner"), truth->owner == "none" ? Json() : Json(truth->owner));
    }
    const bool plugin_frees = scenario_.command.starts_with("deepbind plugin-frees");
    EXPECT_EQ(rank["allocator"].at("caller"),
              plugin_frees ? launch_.command.back() : launch_.command.front());
  }

  const Scenario& scenario_ = scenarios().at(std::get<0>(GetParam()));
  Launch launch_;
  std::optional<Words> first_conclusions_;
  std::optional<bool> printed_pointer_;  // so that a front end which loses the output cannot pass
};

TEST_P(Samples, TheShellAndADebuggerAgreeWithTheSample) {
  const Scratch scratch;
  const std::string program = launch_.command.front();
  const Crashed crashed = crash(scratch, launch_.command, launch_.environment);
  printed_pointer_ = truth_in(crashed.output, "pointer").has_value();

  const Outcome from_shell = shell({crashed.core, "--json"});
  const bool has_cause = !scenario_.findings.empty() && scenario_.findings[0].ends_with("cause");
  EXPECT_EQ(from_shell.status, has_cause ? 1 : 0);
  check("the shell, on a core", report_in(from_shell), crashed.output);
  report_checked_against_snapshot({crashed.core});

  const auto [scenario, build] = GetParam();
  switch (static_cast<Debugger>((scenario + build) % kDebuggers)) {
    case Debugger::kGdbOnCore:
      check("GDB, on a core", report_in(gdb_core(program, crashed.core, {"mpiwhy --json"})),
            crashed.output);
      break;
    case Debugger::kLldbOnCore:
      check("LLDB, on a core", report_in(lldb_core(program, crashed.core, {"mpiwhy --json"})),
            crashed.output);
      break;
    case Debugger::kGdbLive: {
      const Outcome in_gdb = gdb_live(launch_, {"mpiwhy --json", "gcore " + scratch / "gcore"});
      check("GDB, live", report_in(in_gdb), in_gdb.both());
      check("the shell, on gcore's core", shell_report({scratch / "gcore"}), in_gdb.both());
      break;
    }
    case Debugger::kLldbLive: {
      const Outcome in_lldb = lldb_live(launch_, {"mpiwhy --json"});
      check("LLDB, live", report_in(in_lldb), in_lldb.both());
      break;
    }
  }
}

std::string sample_case_name(const testing::TestParamInfo<SampleCase>& info) {
  return scenarios().at(std::get<0>(info.param)).name + "__" + kBuilds.at(std::get<1>(info.param));
}

INSTANTIATE_TEST_SUITE_P(Every, Samples,
                         testing::Combine(testing::Range<std::size_t>(0, scenarios().size()),
                                          testing::Range<std::size_t>(0, kBuilds.size())),
                         sample_case_name);

class SamplesWithoutCores : public Samples {};

TEST_P(SamplesWithoutCores, RunExplainsThemUnderBothLaunchers) {
  for (const std::string mpi : {"openmpi", "mpich"}) {
    const auto [outcome, report] = run_watched(
        {}, launcher(mpi) + Words{"-n", "1", "env"} + launch_.environment + launch_.command);
    EXPECT_NE(outcome.status, 0);
    ASSERT_TRUE(report.is_object()) << mpi << outcome.both();
    check(mpi, report, outcome.output);
  }
}

INSTANTIATE_TEST_SUITE_P(Every, SamplesWithoutCores,
                         testing::Combine(testing::Range<std::size_t>(0, scenarios().size()),
                                          testing::Values(std::size_t{0})),
                         sample_case_name);

}  // namespace
}  // namespace mpiwhy::test
