// The four sources of contexts, and the `cuda` view, on the test doubles of the driver and NVML.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "base/file.h"
#include "base/text.h"
#include "support/gpu_node.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Json contexts_of(const Json& report, int rank) {
  return rank_in(report, rank).at("cuda").at("contexts");
}

// Every rank then calls its own GPU "device 0".
const Words kOneGpuEach = {"sh", "-c", R"(CUDA_VISIBLE_DEVICES=$((3 - PMI_RANK)) exec "$@")", "sh"};

TEST(CudaSources, EachNamesTheGpuByItsUuidAndNotByItsOrdinal) {
  MPIWHY_NEEDS_GPU_FILES();
  for (const auto& [source, evidence] : {std::pair{"recorded", Evidence{true}},
                                         {"reported", Evidence{false, true}},
                                         {"inferred", Evidence{false, false, true}}}) {
    const GpuNode node(evidence);
    MpiJob job(node.job("mpich", 2, "healthy", kOneGpuEach), 2);
    const Json report = node.report(job.target() + Words{"--samples", "1"});
    EXPECT_THAT(cuda_findings_in(report), IsEmpty()) << source;
    for (int rank = 0; rank < 2; ++rank) {
      const Json contexts = contexts_of(report, rank);
      ASSERT_EQ(contexts.size(), 1U) << source;
      EXPECT_EQ(contexts[0].at("source"), source);
      EXPECT_EQ(contexts[0].at("certainty"), evidence.files ? "likely" : "proved");
      EXPECT_EQ(contexts[0].at("uuid"), uuid_of(3 - rank)) << source;
      EXPECT_EQ(contexts[0].at("pci"), fmt::format("0000:{}a:00.0", 4 - rank));
      EXPECT_EQ(contexts[0].at("device"), 0) << source;
      EXPECT_EQ(contexts[0].at("bytes"), evidence.nvml ? Json(302 << 20) : Json());
      EXPECT_EQ(contexts[0].at("current_on"), evidence.recorder ? Json({job.pid(rank)}) : Json());
    }
  }
}

TEST(CudaSources, AllFrontEndsAndCoresShowTheSameContexts) {
  MPIWHY_NEEDS_GPU_FILES();
  const GpuNode node({true, true, true});
  MpiJob job(node.job("openmpi", 2, "stray"), 2);
  const auto story = [](const Json& report) {
    Json contexts = contexts_of(report, 1);
    for (Json& context : contexts) {
      for (const char* key : {"bytes", "sources", "creator_frames"}) context.erase(key);
    }
    return Json{contexts, cuda_findings_in(report)};
  };
  const Json live = node.report(Words{"cuda"} + job.target());
  ASSERT_EQ(contexts_of(live, 1).size(), 2U);
  EXPECT_THAT(contexts_of(live, 1)[1].at("sources"),
              ElementsAre("recorded", "reported", "inferred"));
  EXPECT_EQ(contexts_of(live, 1)[1].at("creator").at("module"),
            real_path(cuda_sample("libeager.so")));
  for (const char* debugger : {"gdb", "lldb"})
    EXPECT_EQ(story(report_in(node.attached(debugger, job.pid(0), {"mpiwhy cuda --json"}))),
              story(live));
  const std::string cores = job.take_cores();
  const std::string program = cuda_sample("gpu_job.openmpi");
  EXPECT_EQ(story(node.report({cores})), story(live));
  EXPECT_EQ(story(report_in(gdb_core(program, cores + "/core.0", {"mpiwhy cuda --json"}))),
            story(live));
  EXPECT_EQ(story(report_in(lldb_core(program, cores + "/core.0", {"mpiwhy cuda --json"}))),
            story(live));
  EXPECT_THAT(
      node.shell(Words{"cuda"} + job.target()).output,
      AllOf(HasSubstr(uuid_of(1) + "  0000:2a:00.0"), HasSubstr("1     300.0 MiB  301.0 MiB  -"),
            HasSubstr("[0-1] on GPUs A and B"), HasSubstr("[cuda-stray-context]")));
}

TEST(CudaSources, NvmlMayFailInAnyWayAndCostsOnlyItsOwnAnswer) {
  const GpuNode node({false, true});
  MpiJob job(node.job("mpich", 2, "healthy"), 2);
  const auto report_with = [&](const std::string& variant) {
    return report_in(run({Words{mpiwhy_path(), "--json", "--samples", "1"} + job.target(),
                          node.readers_environment() + Words{"DOUBLE_NVML=" + variant}}));
  };
  for (const auto& [variant, reason] : {std::pair{"hangs", "did not answer in 5 seconds"},
                                        {"crashes", "crashed"},
                                        {"refuses", "Driver Not Loaded"},
                                        {"denies-all", "no permission to open any GPU"},
                                        {"hosts", "inside a container"}}) {
    const Json report = report_with(variant);
    EXPECT_THAT(report.at("unread").dump(), HasSubstr(reason));
    EXPECT_EQ(contexts_of(report, 1).at(0).at("source"), "inferred") << variant;
    EXPECT_EQ(contexts_of(report, 1).at(0).at("uuid"), nullptr) << variant;
    EXPECT_EQ(rank_in(report, 1).at("cuda").at("contexts_complete"), false);
  }
  const Json mps = contexts_of(report_with("mps"), 1).at(0);
  EXPECT_EQ(mps.at("mps"), true);
  EXPECT_EQ(mps.at("uuid"), uuid_of(1));
  EXPECT_EQ(contexts_of(report_with("mig"), 1).at(0).at("uuid"), "MIG" + uuid_of(1).substr(3));
}

TEST(CudaSources, WhatIsNormalOnASharedNodeIsNoProblemOfNvmls) {
  const GpuNode node({false, true}, {"CUDA_VISIBLE_DEVICES=1 0"});
  Program program({{cuda_sample("gpu_job"), "healthy"}, node.environment()});
  program.wait_for("ready=1");
  const auto complete_with = [&](const std::string& variant, const Words& wrapper = {}) {
    const Json report =
        report_in(run({wrapper + Words{mpiwhy_path(), "--json", "--samples", "1", "-p",
                                       std::to_string(program.pid())},
                       node.readers_environment() + Words{"DOUBLE_NVML=" + variant}}));
    EXPECT_THAT(report.at("unread").dump(), Not(HasSubstr("NVML"))) << variant;
    Json cuda = report.at("ranks").at(0).at("cuda");
    EXPECT_EQ(cuda.at("contexts_complete"), true) << variant;
    EXPECT_EQ(cuda.at("contexts").at(0).at("uuid"), uuid_of(1)) << variant;
    return cuda;
  };
  const Json denied = complete_with("denies");
  EXPECT_EQ(denied.at("gpus").size(), 3U);
  EXPECT_EQ(denied.at("contexts").at(0).at("device"), 0);
  EXPECT_EQ(denied.at("gpus").at(0).at("used_bytes"), 0) << "reserved memory is not in use";
  EXPECT_EQ(denied.at("gpus").at(1).at("used_bytes"), 302 << 20);
  EXPECT_EQ(complete_with("old").at("gpus").at(0).at("used_bytes"), nullptr);
  EXPECT_EQ(complete_with("slow").at("gpus").size(), 4U);
}

// As hidepid does, a mount hides the MPS server, pid 1. The rank has no context, and NVML says so.
TEST(CudaSources, AHiddenProcessOnAGpuIsNoSignOfAContainer) {
  MPIWHY_NEEDS_GPU_FILES();
  const GpuNode node({false, true}, {"DOUBLE_NVML=mps"});
  Program other({{cuda_sample("gpu_job"), "healthy"}, node.environment()});
  other.wait_for("ready=1");
  const Scratch scratch;
  const std::string script = R"(mount -t tmpfs none /proc/1 && mkfifo "$2" || exit
      "$1" none >"$2" & read -r _ <"$2"; "$0" --json --samples 1 -p $!; kill $!)";
  const Json report =
      report_in(run({{source_path("tests/with_gpu_files.sh"), "sh", "-c", script, mpiwhy_path(),
                      cuda_sample("driver_calls"), scratch / "ready"},
                     node.readers_environment()}));
  EXPECT_THAT(report.at("unread").dump(), Not(HasSubstr("container")));
  EXPECT_EQ(report.at("ranks").at(0).at("cuda").at("contexts_complete"), true);
}

TEST(CudaSources, AChildHasNoContextThoughAnOldDriverLeavesItTheMappings) {
  MPIWHY_NEEDS_GPU_FILES();
  const GpuNode node({}, {"DOUBLE_BEFORE_530=1"});
  Program program({Words{source_path("tests/with_gpu_files.sh"), "env"} + node.environment() +
                   Words{cuda_sample("gpu_job"), "idle-child"}});
  const std::string output = program.wait_for("ready=1");
  const std::string child(
      split(std::string_view(output).substr(output.find("child=")), "= \n").at(1));
  ASSERT_THAT(read_whole_file("/proc/" + child + "/maps").value(), HasSubstr("/dev/nvidia-uvm"));
  const auto contexts = [&](const std::string& pid) {
    return node.report({"--only", "--samples", "1", "-p", pid})
        .at("ranks")
        .at(0)
        .at("cuda")
        .at("contexts");
  };
  EXPECT_THAT(contexts(child), IsEmpty());
  EXPECT_EQ(contexts(std::to_string(program.pid())).size(), 1U);
}

TEST(CudaSources, RecordedThreadsAreFoundFromOutsideTheirPidNamespace) {
  const Words unshare = {"unshare", "--map-root-user", "--pid", "--fork", "--kill-child"};
  MPIWHY_NEEDS(run({unshare + Words{"true"}}).status == 0, "unshare --pid is not allowed");
  const GpuNode node({true});
  Program program({unshare + Words{"env"} + node.environment() +
                   Words{cuda_sample("driver_calls"), "every-call"}});
  ASSERT_THAT(program.wait_for("ready=1"), HasSubstr("device=3 current=1\n"));
  const std::string children =
      read_whole_file(fmt::format("/proc/{0}/task/{0}/children", program.pid())).value();
  const int pid = parse_int(trim(children)).value();
  const Json context =
      node.report({"-p", std::to_string(pid)}).at("ranks")[0].at("cuda").at("contexts").at(1);
  EXPECT_EQ(context.at("current_on"), Json({pid}));
  EXPECT_EQ(context.at("creator").at("tid"), pid);
}

TEST(CudaSources, AProcessWithoutCudaSaysSoInOneLine) {
  const GpuNode node({true, true}, {"STAY_AT_CRASH=1"});
  MpiJob job(node.job("openmpi", 2, "send-no-access"), 2);
  job.launcher().wait_for("signal=");
  EXPECT_EQ(node.shell(Words{"cuda"} + job.target()).output,
            "Ranks 0-1 of 2 use no CUDA: neither a driver nor a runtime is loaded.\n");
  const Json report = node.report(job.target());
  EXPECT_THAT(causes_in(report), ElementsAre(finding("bad-address", {job.odd()})));
  EXPECT_THAT(text_of(report.at("findings")[0]), HasSubstr("inside MPI_Send"));
  EXPECT_EQ(rank_in(report, 0).at("cuda").at("driver"), nullptr);
}

TEST(CudaSources, AllocKnowsDeviceAndManagedMemory) {
  MPIWHY_NEEDS_GPU_FILES();
  for (const bool recorded : {true, false}) {
    const GpuNode node({recorded, false, !recorded});
    MpiJob job(node.job("mpich", 1, "healthy"), 1);
    for (const std::string kind : {"device", "managed"}) {
      const std::string address = truth_in(job.launcher().so_far().output, kind).value().address;
      const Json pointer =
          node.report(Words{"alloc", "--samples", "1", "--address", address} + job.target())
              .at("ranks")[0]
              .at("allocator")
              .at("pointer");
      EXPECT_EQ(pointer.at("place"), kind);
      EXPECT_EQ(pointer.at("owner"), real_path(cuda_sample("doubles/libcuda.so.1")));
      EXPECT_EQ(pointer.at("certainty"), recorded           ? "proved"
                                         : kind == "device" ? "possible"
                                                            : "likely");
    }
  }
}

class InDebugger : public testing::TestWithParam<std::string> {};

// As GDB 13 on a processor with AMX. GDB itself is asked, without mpiwhy.
bool cannot_write_vector_registers(const std::string& debugger) {
  return debugger == "gdb" &&
         run({{"gdb", "-nx", "-batch", "-ex", "starti", "-ex", "set $xmm0.v2_int64[0] = 1",
               "/bin/true"}})
                 .errors.find("Couldn't write extended state") != std::string::npos;
}

TEST_P(InDebugger, QueryMakesOnlyCallsThatRead) {
  const Scratch scratch;
  const GpuNode node({}, {"DOUBLE_LOG=" + scratch / "calls"});
  MpiJob job(node.job("openmpi", 2, "unbound-thread"), 2);
  job.settle();
  const int pid = job.pid(job.odd());
  const std::string before = read_whole_file(scratch / "calls").value();
  node.attached(GetParam(), pid, {"mpiwhy cuda", "mpiwhy why"});
  EXPECT_EQ(read_whole_file(scratch / "calls"), before) << "nothing runs without --query";

  const Json report = report_in(node.attached(GetParam(), pid, {"mpiwhy cuda --query --json"}));
  if (cannot_write_vector_registers(GetParam())) {
    EXPECT_THAT(report.at("unread").dump(), HasSubstr("so none was made; use LLDB"));
    EXPECT_EQ(read_whole_file(scratch / "calls"), before);
    return;
  }
  const Json contexts = contexts_of(report, job.odd());
  ASSERT_EQ(contexts.size(), 1U) << report.at("unread");
  EXPECT_EQ(contexts[0].at("source"), "queried");
  EXPECT_EQ(contexts[0].at("uuid"), uuid_of(job.odd()));
  EXPECT_EQ(contexts[0].at("primary"), true);
  EXPECT_EQ(contexts[0].at("current_on"), Json({pid}));
  EXPECT_THAT(cuda_findings_in(report),
              testing::Contains(fmt::format("cuda-no-current-context hazard [{}]", job.odd())));
  const std::string since = read_whole_file(scratch / "calls").value().substr(before.size());
  const auto calls = split(since, "\n");
  EXPECT_THAT(std::set(calls.begin(), calls.end()),
              ElementsAre("cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetCount",
                          "cuDeviceGetUuid_v2", "cuDevicePrimaryCtxGetState"));
  EXPECT_EQ(rank_in(node.report(job.target()), job.odd()).at("state"), "free");
}

TEST_P(InDebugger, QueryGivesUpOnAHeldLockAndLeavesTheRankAsItWas) {
  const GpuNode node({}, {"DOUBLE_HOLDS_LOCK=1"});
  MpiJob job(node.job("openmpi", 1, "stall"), 1);
  job.settle();
  const Json report =
      report_in(node.attached(GetParam(), job.pid(0), {"mpiwhy cuda --query --json"}));
  EXPECT_THAT(report.at("unread").dump(),
              HasSubstr(cannot_write_vector_registers(GetParam()) ? "so none was made"
                                                                  : "did not return in time"));
  const Json rank = rank_in(node.report(job.target()), 0);
  EXPECT_EQ(rank.at("state"), "free");
  EXPECT_EQ(rank.at("threads").at(0).at("wait").at("call"), "cudaStreamSynchronize");
  EXPECT_THAT(rank.at("threads").dump(), Not(HasSubstr("cuDevicePrimaryCtxGetState")));
}

TEST_P(InDebugger, WatchSeesThroughAStaticRuntimeAndKnowsTheOrder) {
  const GpuNode node({}, {"PMI_RANK=1", "PMI_SIZE=2"}, cuda_sample("libgreedy_mpi.so"));
  const Launch program{{cuda_sample("gpu_job"), "read-on-host", "1"}, node.environment()};
  const Json report = report_in((GetParam() == "gdb" ? gdb_live : lldb_live)(
      program, {"mpiwhy cuda --only --json"}, {"mpiwhy cuda --watch"}));
  const Json contexts = report.at("ranks")[0].at("cuda").at("contexts");
  ASSERT_EQ(contexts.size(), 2U);
  EXPECT_EQ(contexts[0].at("source"), "recorded");
  EXPECT_EQ(contexts[0].at("creator").at("mpi_phase"), "in-init");
  EXPECT_EQ(contexts[1].at("device"), 1);
  EXPECT_EQ(contexts[1].at("creator").at("frame").at("function"), "work_on");
  EXPECT_EQ(contexts[1].at("current_on"), Json({report.at("ranks")[0].at("pid")}));
  EXPECT_THAT(finding_names(report),
              ElementsAre("cuda-device-pointer-on-host cause", "cuda-context-order hazard"));
}

TEST_P(InDebugger, WatchWorksOnARankOfARealJob) {
  const GpuNode node({false, true});
  const Words debugger = GetParam() == "gdb"
                             ? gdb() + Words{"-batch", "-ex", "mpiwhy cuda --watch", "-ex",
                                             "run",    "-ex", "mpiwhy cuda --json",  "--args"}
                             : lldb() + Words{"--batch",
                                              "-o",
                                              "mpiwhy cuda --watch",
                                              "-o",
                                              "process launch -X false",
                                              "-k",
                                              "mpiwhy cuda --json",
                                              "-k",
                                              "kill",
                                              "-k",
                                              "quit",
                                              "--"};
  const Json report = report_in(run({open_mpi(1) + Words{"env"} + node.environment() + debugger +
                                     Words{cuda_sample("gpu_job.openmpi"), "unbound-call"}}));
  EXPECT_THAT(cuda_findings_in(report), ElementsAre("cuda-no-current-context cause [0]"));
  const Json context = contexts_of(report, 0).at(0);
  EXPECT_THAT(context.at("sources"), ElementsAre("recorded", "reported"));
  EXPECT_EQ(context.at("uuid"), uuid_of(0));
  EXPECT_EQ(context.at("creator").at("mpi_phase"), "after-init");
}

TEST_P(InDebugger, AWatchThatBeginsLateClaimsNothingAboutThePast) {
  const GpuNode node({false, true});
  MpiJob job(node.job("mpich", 2, "bound-thread"), 2);
  const Outcome outcome =
      node.attached(GetParam(), job.pid(job.odd()), {"mpiwhy cuda --watch", "mpiwhy cuda --json"});
  EXPECT_THAT(outcome.output, HasSubstr("CUDA is initialized already"));
  EXPECT_THAT(cuda_findings_in(report_in(outcome)), IsEmpty());
  EXPECT_EQ(contexts_of(report_in(outcome), job.odd()).at(0).at("creator"), nullptr);
}

INSTANTIATE_TEST_SUITE_P(Cuda, InDebugger, testing::Values("gdb", "lldb"),
                         [](const auto& info) { return info.param; });

TEST(CudaSources, TheShellSendsQueryAndWatchToADebugger) {
  for (const char* option : {"--query", "--watch"}) {
    const Outcome outcome = shell({"cuda", option, "-p", "4711"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, HasSubstr("mpiwhy gdb -p 4711"));
  }
}

}  // namespace
}  // namespace mpiwhy::test
