// CUDA's passive evidence and its rules, on map lines, environments and snapshots written here.
#include <gmock/gmock.h>

#include <csignal>

#include "diagnose/diagnose.h"
#include "inspect/cuda/inference.h"
#include "inspect/cuda/node_survey.h"
#include "inspect/cuda/sightings.h"
#include "inspect/cuda/visible_devices.h"
#include "report/report.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string kControl = "200600000-203e00000 rw-s 00000000 00:05 470    /dev/nvidiactl\n";
const std::string kUnified = "205c00000-205e00000 rw-s 205c00000 00:05 480   /dev/nvidia-uvm\n";
const std::string kAfterInit =
    "7f1000000000-7f1000010000 -w-s 00000000 00:05 471   /dev/nvidia0\n"
    "7f1000010000-7f1000020000 -w-s 00000000 00:05 472   /dev/nvidia1\n"
    "7f1000020000-7f1000030000 -w-s 00000000 00:05 483   /dev/nvidia12\n";
const std::string kContext =
    "200000000-200400000 ---p 00000000 00:00 0\n"
    "200400000-200600000 rw-s 00000000 00:05 483   /dev/nvidia12\n";

CudaSigns signs_of(const std::string& maps, const std::vector<std::string>& names) {
  std::vector<Thread> threads = {{1, "app"}};
  for (const std::string& name : names) threads.push_back({2, name});
  return infer_cuda(procfs::parse_mappings(maps), threads);
}

TEST(CudaInference, MappingEveryGpuIsNoContext) {
  const CudaSigns signs = signs_of(kControl + kAfterInit, {"cuda00001400006"});
  EXPECT_TRUE(signs.is_initialized);
  EXPECT_THAT(signs.contexts, IsEmpty());
  EXPECT_THAT(signs.opened_minors, ElementsAre(0, 1, 12));
}

TEST(CudaInference, ALargeMappingIsLikelyAContextOnThatMinor) {
  const CudaSigns signs = signs_of(kContext + kControl + kUnified + kAfterInit, {"cuda-EvtHandlr"});
  ASSERT_EQ(signs.contexts.size(), 1U);
  EXPECT_EQ(signs.contexts[0].gpu.minor, 12);
  EXPECT_EQ(signs.contexts[0].certainty(), Certainty::kLikely);
  EXPECT_FALSE(signs.looks_forked);
}

TEST(CudaInference, OtherDevicesAndTheDriversFirstThreadShowNothing) {
  const CudaSigns signs = signs_of(
      "200400000-200600000 rw-s 00000000 00:05 483   /dev/nvidia-modeset\n"
      "200600000-200800000 rw-s 00000000 00:05 484   /home/dev/nvidia0\n",
      {"cuda00001400006"});
  EXPECT_FALSE(signs.is_initialized);
  EXPECT_THAT(signs.contexts, IsEmpty());
}

TEST(CudaInference, TheEventThreadAloneNamesNoGpu) {
  const CudaSigns signs = signs_of(kControl + kUnified, {"cuda-EvtHandlr"});
  ASSERT_EQ(signs.contexts.size(), 1U);
  EXPECT_FALSE(signs.contexts[0].gpu.is_named());
}

TEST(CudaInference, AForkedChildHasNoContextOfItsOwn) {
  const CudaSigns signs = signs_of(kContext + kControl, {});
  EXPECT_TRUE(signs.looks_forked);
  EXPECT_THAT(signs.contexts, IsEmpty());
}

TEST(CudaInference, AChildMayKeepUnifiedMemoryButNeverTheDriversThreads) {
  const auto mappings = procfs::parse_mappings(kContext + kControl + kUnified);
  EXPECT_TRUE(signs_of(kContext + kControl + kUnified, {"loader"}).looks_forked);
  // In a core, a wrapper of pthread_create may hide who started a thread.
  const std::vector<Thread> threads = {
      {1}, {2, std::nullopt, {Frame{Address(), std::nullopt, "/libcuda.so.1"}}}};
  const CudaSigns signs = infer_cuda(mappings, threads);
  EXPECT_FALSE(signs.looks_forked);
  EXPECT_EQ(signs.contexts.size(), 1U);
}

TEST(CudaNames, TheKernelsFileLinksMinorUuidAndAddress) {
  const Gpu gpu = parse_gpu_information(
      "Model: \t\t Some GPU\nGPU UUID: \t GPU-0a\nBus Location: \t 0000:3B:00.0\nDevice Minor: \t "
      "2\n");
  EXPECT_EQ(gpu.uuid, "GPU-0a");
  EXPECT_EQ(gpu.pci, "0000:3b:00.0");
  EXPECT_EQ(gpu.minor, 2);
  EXPECT_EQ(parse_gpu_information("GPU UUID: \t GPU-????????\n").uuid, std::nullopt);
}

std::vector<Gpu> gpus_of(const std::string& host) {
  return {{"GPU-a0" + host, "0000:1a:00.0", 1, "X"},
          {"GPU-a1" + host, "0000:2a:00.0", 2, "X"},
          {"GPU-b2" + host, "0000:3a:00.0", 0, "X"}};
}

std::string resolved(const Environment& environment, const std::vector<Gpu>& gpus = gpus_of("")) {
  const auto visible = resolve_visible_devices(environment, gpus);
  std::string names = visible ? "" : "unknown";
  for (const Gpu& gpu : visible ? *visible : std::vector<Gpu>()) names += gpu.uuid->substr(4);
  return names;
}

TEST(CudaNames, TheVariableIsReadAsTheDriverReadsIt) {
  EXPECT_EQ(resolved({}), "a0a1b2");
  for (const auto& [value, names] : {std::pair{"", ""},
                                     {"2,0", "b2a0"},
                                     {"1,7,0", "a1"},
                                     {"1,-1,0", "a1"},
                                     {"1,,0", "a1"},
                                     {"0 1", "a0"},
                                     {"1gpu2,2ampere", "a1b2"},
                                     {"2, +1, -0", "b2a1a0"},
                                     {"0;1", "a0"},
                                     {"1,99999999999999999999,0", "a1"},
                                     {"+,0", ""},
                                     {"GPU-b,GPU-a0", "b2a0"},
                                     {"GPU-b,0", "unknown"},
                                     {"0,GPU-b", "unknown"},
                                     {"GPU-a", ""},
                                     {"NoDevFiles", ""},
                                     {"0,0", "unknown"}}) {
    EXPECT_EQ(resolved({{"CUDA_VISIBLE_DEVICES", value}}), names) << value;
  }
}

TEST(CudaNames, UnlikeGpusAreCountedOnlyInPciOrder) {
  std::vector<Gpu> gpus = gpus_of("");
  gpus[1].model = "Y";
  EXPECT_EQ(resolved({{"CUDA_VISIBLE_DEVICES", "0"}}, gpus), "unknown");
  EXPECT_EQ(resolved({{"CUDA_VISIBLE_DEVICES", "GPU-a1"}}, gpus), "a1");
  EXPECT_EQ(resolved({{"CUDA_VISIBLE_DEVICES", "0"}, {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}, gpus),
            "a0");
}

CudaContext context_on(Gpu gpu, CudaSource source, std::optional<int> device = {}) {
  return {std::move(gpu), device, std::nullopt, std::nullopt, {source}};
}

TEST(CudaNames, WhatNvmlReportsGoesBeforeWhatAnOrdinalShouldMean) {
  std::vector<CudaContext> contexts = {context_on({}, CudaSource::kRecorded, 0)};
  add_sightings({context_on(gpus_of("")[2], CudaSource::kReported)}, gpus_of(""), contexts);
  ASSERT_EQ(contexts.size(), 1U);
  EXPECT_EQ(contexts[0].gpu.uuid, "GPU-b2");
}

Snapshot rank_on(int rank, int size, const std::string& host, const std::vector<int>& devices) {
  Snapshot process{"", 100 + rank, rank, size, host};
  CudaState& cuda = process.cuda.emplace();
  cuda.driver = "/libcuda.so.1";
  cuda.node_gpus = gpus_of(host);
  cuda.all_shown_by = CudaSource::kReported;
  for (const int device : devices)
    cuda.contexts.push_back(context_on(cuda.node_gpus[device], CudaSource::kReported, device));
  return process;
}

std::vector<std::string> findings_of(Diagnosis& job) {
  job = diagnose(job);
  std::vector<std::string> names;
  names.reserve(job.findings.size());
  for (const Finding& each : job.findings)
    names.push_back(std::string(each.id) +
                    (each.severity == Severity::kCause ? " cause" : " hazard"));
  return names;
}

TEST(CudaRules, DeviceZeroOfTwoNodesIsNotShared) {
  Diagnosis job{{{rank_on(0, 2, "n0", {0}), rank_on(1, 2, "n1", {0})}}};
  EXPECT_THAT(findings_of(job), IsEmpty());
}

TEST(CudaRules, AGpuIsNotIdleWhileARankIsUnreadOrAnotherJobHasIt) {
  Diagnosis partial{{{rank_on(0, 4, "n0", {0}), rank_on(1, 4, "n0", {0})}}};
  EXPECT_THAT(findings_of(partial), IsEmpty());
  Diagnosis busy{{{rank_on(0, 2, "n0", {0}), rank_on(1, 2, "n0", {0})}}};
  for (Gpu& gpu : busy.processes[0].cuda->node_gpus) gpu.processes = 1;
  EXPECT_THAT(findings_of(busy), IsEmpty());
}

TEST(CudaRules, AContextWithMuchMemoryIsNoStray) {
  Diagnosis job{{{rank_on(0, 2, "n0", {0}), rank_on(1, 2, "n0", {0, 1})}}};
  Diagnosis used = job;
  EXPECT_THAT(findings_of(job), ElementsAre("cuda-stray-context hazard"));
  used.processes[1].cuda->contexts[0].memory = 8ULL << 30U;
  EXPECT_THAT(findings_of(used), IsEmpty());
}

TEST(CudaRules, ACrashInMpiFinalizeIsPutDownToTheEarlyReset) {
  Diagnosis job{{{rank_on(0, 1, "n0", {})}}};
  Snapshot& process = job.processes[0];
  process.cuda->ended = {context_on(gpus_of("n0")[0], CudaSource::kRecorded, 0)};
  process.cuda->ended[0].ender = {"cuDevicePrimaryCtxReset_v2", 3, 100, 100, 0, MpiPhase::kRunning};
  process.threads = {{100, "app", {Frame()}}};
  process.threads[0].mpi = Operation{"MPI_Finalize", CallKind::kFinalize};
  process.crash = Crash{SIGSEGV, 100, Frame(), Address(8), Access::kRead};
  EXPECT_THAT(findings_of(job), ElementsAre("cuda-context-order cause"));
}

TEST(CudaRules, WithoutRecordsAForkIsOnlyLikely) {
  Diagnosis job{{{rank_on(0, 1, "n0", {})}}};
  job.processes[0].cuda->looks_forked = true;
  job.processes[0].threads = {{100, "app", {Frame()}}};
  Diagnosis idle = job;
  EXPECT_THAT(findings_of(idle), IsEmpty());
  job.processes[0].threads[0].wait.emplace(Wait{Wait::Kind::kCuda}).call = "cudaMalloc";
  ASSERT_THAT(findings_of(job), ElementsAre("cuda-context-after-fork hazard"));
  EXPECT_EQ(job.findings[0].certainty, Certainty::kLikely);
}

TEST(CudaRules, AThreadWithoutAContextIsLikelyHarmedOnlyWhereOneIsKnownToBeNeeded) {
  for (const auto& [layer, certainty] :
       {std::pair{"UCX", Certainty::kLikely}, {"Cray MPICH", Certainty::kPossible}}) {
    Diagnosis job{{{rank_on(0, 1, "n0", {0})}}};
    Snapshot& process = job.processes[0];
    process.cuda->layers = {{layer, "/lib.so", true}};
    process.cuda->unbound = {{101}};
    process.threads = {{101, "app", {Frame()}}};
    process.threads[0].mpi.emplace(Operation{"MPI_Recv"}).device_buffer =
        Pointer{Address(8), Pointer::Place::kDevice};
    ASSERT_THAT(findings_of(job), testing::Contains("cuda-no-current-context hazard"));
    for (const Finding& each : job.findings) {
      if (each.id == "cuda-no-current-context") {
        EXPECT_EQ(each.certainty, certainty) << layer;
      }
    }
  }
}

TEST(CudaView, AlikeNodesAreFoldedAndTheOddOneComesFirst) {
  constexpr int kRanks = 3000;
  Diagnosis job;
  for (int rank = 0; rank < kRanks; ++rank) {
    job.processes.push_back(
        rank_on(rank, kRanks, fmt::format("n{}", rank / 3), {rank / 3 == 7 ? 0 : rank % 3}));
  }
  job = diagnose(job);
  const std::string text = render_cuda(job, {});
  EXPECT_LT(text.find("GPUs of n7"), text.find("GPUs of n0"));
  EXPECT_THAT(text, AllOf(HasSubstr("n1, n2 and 996 more"), Not(HasSubstr("GPUs of n1"))));
  EXPECT_LT(std::count(text.begin(), text.end(), '\n'), 50) << text;
}

}  // namespace
}  // namespace mpiwhy
