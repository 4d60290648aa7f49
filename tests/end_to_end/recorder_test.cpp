// The recorder and the debuggers' watch, against what the sample says that it has left.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "preload/recorder/cuda_records.h"
#include "support/gpu_node.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Lines = std::set<std::string>;

Json cuda_of(const Json& report) { return report.at("ranks").at(0).at("cuda"); }

Lines said_in(const std::string& output) {
  Lines lines;
  for (const std::string_view line : split(output, "\r\n")) {
    if (line.starts_with("context=")) lines.emplace(line);
  }
  return lines;
}

Lines read_in(const Json& report) {
  Lines lines;
  const Json cuda = cuda_of(report);
  for (const Json& each : cuda.at("contexts")) {
    const Json& current = each.at("current_on");
    lines.insert(fmt::format("context={} device={} current={}",
                             each.at("handle").get<std::string>(), each.at("device").dump(),
                             current.empty() ? "0" : current[0].dump()));
  }
  return lines;
}

Launch driver_calls(const GpuNode& node, const std::string& mode) {
  return {{cuda_sample("driver_calls"), mode, "trap"}, node.environment()};
}

Crashed core_of(const Scratch& scratch, const GpuNode& node, const std::string& mode) {
  return crash(scratch, driver_calls(node, mode).command, node.environment());
}

TEST(Recorder, ItAndBothWatchesFollowEveryKindOfCall) {
  const Scratch scratch;
  const Crashed crashed = core_of(scratch, GpuNode({true}), "every-call");
  const Json report = shell_report({crashed.core});
  ASSERT_EQ(said_in(crashed.output).size(), 2U);
  EXPECT_EQ(read_in(report), said_in(crashed.output));
  for (const auto debugger : {gdb_live, lldb_live}) {
    const Outcome outcome = debugger(driver_calls(GpuNode({}), "every-call"),
                                     {"mpiwhy cuda --json"}, {"mpiwhy cuda --watch"});
    EXPECT_EQ(read_in(report_in(outcome)), said_in(outcome.both()));
    for (const int index : {0, 1}) {
      const auto place = [&](const Json& from) {
        const Json frame = cuda_of(from).at("contexts").at(index).at("creator").at("frame");
        return Json{frame.at("function"), frame.at("line")};
      };
      EXPECT_EQ(place(report_in(outcome)), place(report));
    }
  }
}

TEST(Recorder, NoFloodOfCallsOrThreadsPushesOutACreation) {
  const GpuNode node({true});
  Program program({{cuda_sample("driver_calls"), "flood"}, node.environment()});
  const Lines said = said_in(program.wait_for("ready=1"));
  const Json report = node.report({"-p", std::to_string(program.pid()), "--samples", "1"});
  ASSERT_EQ(said.size(), 5U);
  EXPECT_EQ(read_in(report), said);
  EXPECT_EQ(cuda_of(report).at("contexts").at(0).at("creator").at("frame").at("function"), "flood");
  EXPECT_EQ(cuda_of(report).at("contexts_complete"), true);
}

TEST(Recorder, NamesACreatorThatHasBeenUnloaded) {
  const Scratch scratch;
  const Json report = shell_report({core_of(scratch, GpuNode({true}), "unloaded-creator").core});
  EXPECT_THAT(report.at("ranks")[0].at("allocator").dump(), Not(HasSubstr("libeager.so")));
  EXPECT_THAT(cuda_of(report).at("contexts").at(0).at("creator").at("module"),
              HasSubstr("libeager.so"));
}

TEST(Recorder, KnowsThatTheVariableWasSetTooLate) {
  const Scratch scratch;
  const GpuNode node({true}, {"CUDA_VISIBLE_DEVICES=1,2"});
  const std::string core = core_of(scratch, node, "late-variable").core;
  const Json cuda = cuda_of(shell_report({core}));
  EXPECT_EQ(cuda.at("visible_devices").at("value"), "3");
  EXPECT_EQ(cuda.at("contexts").at(0).at("uuid"), uuid_of(1));
  EXPECT_THAT(shell({"cuda", core}).output, HasSubstr("is 3, but was 1,2 when the driver read it"));
}

TEST(Recorder, SeesTheNewerVersionsOfCallsFailWithoutAContext) {
  for (const auto& [mode, function] : {std::pair{"copy-unbound", "cuMemcpyHtoD_v2_ptds"},
                                       {"synchronize-unbound", "cuCtxSynchronize_v2"}}) {
    const Scratch scratch;
    EXPECT_THAT(shell_report({core_of(scratch, GpuNode({true}), mode).core}).at("findings").dump(),
                HasSubstr(std::string(function) + " returned 201"));
  }
  // This call was given a context, so the thread's own does not matter.
  const Scratch scratch;
  EXPECT_THAT(
      cuda_findings_in(shell_report({core_of(scratch, GpuNode({true}), "synchronize-ended").core})),
      testing::IsEmpty());
}

TEST(Recorder, HooksEveryVersionThatTheToolkitHasOfItsFunctions) {
  const std::string stub =
      build_path("../build/cuda-toolkit/targets/x86_64-linux/lib/stubs/libcuda.so");
  MPIWHY_NEEDS(std::filesystem::exists(stub),
               "scripts/get-test-inputs.sh has not fetched the toolkit");
  const auto exports_of = [](const std::string& file) {
    const std::string symbols = run({{"nm", "-Dj", "--defined-only", file}}).output;
    const auto names = split(symbols, "\n");
    return Lines(names.begin(), names.end());
  };
  const auto stem = [](const std::string& name) { return name.substr(0, name.find('_')); };
  const Lines hooked = exports_of(recorder_path());
  Lines stems;
  for (const std::string& name : hooked) stems.insert(stem(name));
  Words missed;
  for (const std::string& name : exports_of(stub)) {
    if (stems.contains(stem(name)) && !hooked.contains(name)) missed.push_back(name);
  }
  // These have 32-bit pointers, as before CUDA 3.2.
  EXPECT_THAT(missed, ElementsAre("cuMemAlloc", "cuMemAllocPitch", "cuMemFree",
                                  "cuMemGetAddressRange", "cuMemcpyDtoH", "cuMemcpyHtoD"));
}

TEST(Recorder, ChangesNothingThatAProgramCanSee) {
  for (const std::string& other : {std::string(), cuda_sample("libother_tool.so")}) {
    const auto seen = [&](bool recorder) {
      return run({{cuda_sample("looks_around")}, GpuNode({recorder}, {}, other).environment()});
    };
    const Outcome without = seen(false);
    ASSERT_THAT(without.output, HasSubstr("binding gives 0"));
    const Outcome with = seen(true);
    EXPECT_EQ(with.both(), without.both());
    EXPECT_EQ(with.status, 0);
  }
}

TEST(Recorder, UcxGetsTheDriversOwnFunctionsToPatch) {
  const auto seen = [&](bool recorder) {
    const GpuNode node({recorder}, {}, cuda_sample("doubles/libucm_cuda.so"));
    return run({{"true"}, node.environment()}).both();
  };
  ASSERT_THAT(seen(false), HasSubstr("its own handle: " + cuda_sample("doubles/libcuda.so")));
  EXPECT_EQ(seen(true), seen(false));
}

TEST(Recorder, AProgramUnderThreadSanitizerStarts) {
  const Scratch scratch;
  write_file(scratch / "empty.c", "int main(void) { return 0; }");
  ASSERT_EQ(
      run({{"gcc", "-fsanitize=thread", scratch / "empty.c", "-o", scratch / "empty"}}).status, 0);
  const Outcome outcome =
      run({{"setarch", "-R", "env", "LD_PRELOAD=" + recorder_path(), scratch / "empty"}});
  EXPECT_EQ(outcome.status, 0) << outcome.both();
}

TEST(Recorder, NeedsLibcAloneAndExportsOnlyItsHooks) {
  const std::string dynamic = run({{"readelf", "-d", recorder_path()}}).output;
  Words needed;
  for (const std::string_view line : split(dynamic, "\n")) {
    if (line.find("(NEEDED)") != std::string_view::npos)
      needed.emplace_back(line.substr(line.find('[')));
  }
  EXPECT_THAT(needed, ElementsAre("[libc.so.6]"));
  const std::string symbols = run({{"nm", "-Dj", "--defined-only", recorder_path()}}).output;
  Words others;
  for (const std::string_view name : split(symbols, "\n")) {
    if (!name.starts_with("cu") && !name.starts_with("MPI_") && !name.starts_with("PMPI_") &&
        !name.starts_with("mpiwhy_"))
      others.emplace_back(name);
  }
  EXPECT_THAT(others, ElementsAre("dlclose", "dlsym"));
}

TEST(Recorder, ACoreOpensWithoutTheRecordersFile) {
  const Scratch scratch;
  const std::string copy = scratch / "libmpiwhy-recorder.so";
  std::filesystem::copy(recorder_path(), copy);
  const Crashed crashed = core_of(scratch, GpuNode({}, {}, copy), "every-call");
  std::filesystem::remove(copy);
  EXPECT_EQ(read_in(shell_report({crashed.core})), said_in(crashed.output));
}

TEST(Recorder, RecordsOfALaterVersionOrFullOfNonsenseCostNothingElse) {
  const Scratch scratch;
  const std::string core = core_of(scratch, GpuNode({true}), "every-call").core;
  std::string bytes = read_whole_file(core).value();
  const std::string start = std::string("MPIWHYCU") + '\1' + std::string(3, '\0');
  const std::size_t at = bytes.find(start);
  ASSERT_NE(at, std::string::npos);

  bytes[at + offsetof(records::CudaRecords, version)] = 9;
  write_file(core, bytes);
  EXPECT_THAT(shell({"cuda", core}).output, HasSubstr("have version 9 of the format"));

  bytes[at + offsetof(records::CudaRecords, version)] = 1;
  const std::size_t first = offsetof(records::CudaRecords, calls);
  for (const char filler : {'\1', '\xff'}) {
    std::fill_n(bytes.data() + at + first, sizeof(records::CudaRecords) - first, filler);
    write_file(core, bytes);
    const Outcome outcome = shell({"cuda", core});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_THAT(outcome.output, HasSubstr("driver: "));
  }
}

// The real runtime does not start on the double, but it gets as far as looking up its functions.
TEST(Recorder, GetsBetweenTheRealStaticRuntimeAndTheDriver) {
  MPIWHY_NEEDS(std::filesystem::exists(cuda_sample("real/gpu_job")), "no CUDA toolkit was found");
  const Outcome outcome =
      gdb_live({{cuda_sample("real/gpu_job"), "healthy"}, GpuNode({true}).environment()},
               {"frame apply all info symbol $pc"},
               {"set breakpoint pending on", "break driver.c:cuGetProcAddress_v2"});
  EXPECT_THAT(outcome.output, HasSubstr("libmpiwhy-recorder.so"));
}

}  // namespace
}  // namespace mpiwhy::test
