// Every CUDA finding and its look-alikes, in real MPI jobs on the test doubles of the driver and
// NVML.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "support/gpu_node.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Evidence kAll{true, true, false};
constexpr Evidence kRecorder{true, false, false};
constexpr Evidence kNvml{false, true, false};
constexpr Evidence kFiles{false, false, true};

enum class CudaBlame { kOdd, kAllButFirst, kEvery };

struct CudaCase {
  std::string name;
  std::string mode;
  Evidence evidence;
  std::string expected;  // "ID SEVERITY", or none for a look-alike
  CudaBlame blame = CudaBlame::kOdd;
  std::string certainty;
  std::string mention;
  Words settings;
  bool greedy = false;
  int ranks = 2;
};

const std::vector<CudaCase>& cuda_cases() {
  using enum CudaBlame;
  const std::string stray = "cuda-stray-context hazard";
  const std::string shared = "cuda-shared-device hazard";
  const std::string pointer = "cuda-device-pointer-on-host cause";
  const std::string order = "cuda-context-order hazard";
  static const std::vector<CudaCase> all = {
      {"healthy", "healthy", {true, true, true}},
      {"stray",
       "stray",
       kAll,
       stray,
       kAllButFirst,
       "likely",
       "warm_up() in libeager.so",
       {},
       false,
       3},
      {"stray_reported", "stray", kNvml, stray, kAllButFirst, "likely", "it wastes 300.0 MiB"},
      {"stray_inferred", "stray", kFiles, stray, kAllButFirst, "possible", "inferred"},
      {"two_each", "two-each", kAll},
      {"both_on_both", "two-each", kAll, "", kOdd, "", "", {"DOUBLE_GPUS=2"}},
      {"shared", "shared", kNvml, shared, kEvery, "proved", "NVML lists no process"},
      {"shared_recorded", "shared", kRecorder, shared, kEvery, "likely", "no rank has a context"},
      {"shared_by_variable",
       "healthy",
       kAll,
       shared,
       kEvery,
       "likely",
       "CUDA_VISIBLE_DEVICES is 2",
       {"CUDA_VISIBLE_DEVICES=2"}},
      {"more_ranks_than_gpus", "healthy", kAll, "", kOdd, "", "", {"DOUBLE_GPUS=2"}, false, 3},
      {"send_device", "send-device", kRecorder, pointer, kOdd, "proved", "built without CUDA"},
      {"send_device_inferred", "send-device", kFiles, pointer, kOdd, "likely", "MPI_Send"},
      {"send_device_large", "send-device-large", kNvml, pointer, kOdd, "likely", "lack"},
      {"read_on_host", "read-on-host", kRecorder, pointer, kOdd, "proved", "code on the host"},
      {"read_on_host_unrecorded", "read-on-host", kFiles},
      {"send_overrun", "send-overrun", kFiles},
      {"send_no_access", "send-no-access", kAll},
      {"unbound_call", "unbound-call", kRecorder, "cuda-no-current-context cause", kOdd, "likely",
       "call_driver()"},
      {"bound_thread", "bound-thread", kAll},
      {"reset_early", "reset-early", kRecorder, order, kOdd, "proved", "reset_early()"},
      {"reset_late", "reset-late", kRecorder},
      {"greedy_init", "healthy", kAll, order, kAllButFirst, "proved", "libgreedy_mpi.so", {}, true},
      {"choose_first", "choose-first", kAll, "", kOdd, "", "", {}, true},
      {"fork_late", "fork-late", kRecorder, "cuda-context-after-fork hazard", kOdd, "proved",
       "load_data_in_child()"},
      {"fork_early", "fork-early", kAll},
  };
  return all;
}

std::string blamed(const MpiJob& job, CudaBlame blame) {
  std::vector<int> ranks;
  for (int rank = 0; rank < job.size(); ++rank) {
    if (blame == CudaBlame::kOdd ? rank == job.odd() : rank != 0 || blame == CudaBlame::kEvery)
      ranks.push_back(rank);
  }
  return Json(ranks).dump();
}

Json finding_named(const Json& report, const std::string& start) {
  for (const Json& each : report.at("findings")) {
    if (start.starts_with(each.at("id").get<std::string>())) return each;
  }
  throw std::runtime_error("there is no " + start);
}

class CudaFindings : public testing::TestWithParam<std::tuple<std::string, CudaCase>> {};

TEST_P(CudaFindings, AreFoundOnlyWhereTheyAreTrue) {
  const auto& [mpi, test] = GetParam();
  if (test.evidence.files) MPIWHY_NEEDS_GPU_FILES();
  const GpuNode node(test.evidence, test.settings + Words{"STAY_AT_CRASH=1"},
                     test.greedy ? cuda_sample("libgreedy_mpi.so") : "");
  MpiJob job(node.job(mpi, test.ranks, test.mode), test.ranks);
  if (test.mode.starts_with("send-")) job.launcher().wait_for("signal=");
  const Json report = node.report(job.target() + Words{"--samples", "1"});
  expect_fits_schema({report});
  if (test.expected.empty()) {
    EXPECT_THAT(cuda_findings_in(report), IsEmpty());
    return;
  }
  ASSERT_THAT(cuda_findings_in(report), ElementsAre(test.expected + " " + blamed(job, test.blame)));
  const Json finding = finding_named(report, test.expected);
  EXPECT_EQ(finding.at("certainty"), test.certainty);
  EXPECT_THAT(text_of(finding), HasSubstr(test.mention));
  EXPECT_THAT(finding.at("fix"), testing::Not(IsEmpty()));
  EXPECT_LE(causes_in(report).size(), 1U);
}

// A send crashes inside the MPI library, so it runs under both. The other cases alternate.
std::vector<std::tuple<std::string, CudaCase>> cases_with_mpi() {
  std::vector<std::tuple<std::string, CudaCase>> all;
  bool open_mpis_turn = true;
  for (const CudaCase& each : cuda_cases()) {
    const bool sends = each.mode.starts_with("send-");
    if (sends || open_mpis_turn) all.emplace_back("openmpi", each);
    if (sends || !open_mpis_turn) all.emplace_back("mpich", each);
    open_mpis_turn = !open_mpis_turn;
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Every, CudaFindings, testing::ValuesIn(cases_with_mpi()),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param).name;
                         });

class CudaJobs : public testing::TestWithParam<std::string> {};

TEST_P(CudaJobs, AThreadInMpiWithoutAContextIsNamed) {
  const GpuNode node(kRecorder);
  MpiJob job(node.job(GetParam(), 2, "unbound-thread"), 2);
  job.settle();
  const Json finding = finding_named(node.report(job.target()), "cuda-no-current-context");
  EXPECT_EQ(finding.at("ranks"), Json({job.odd()}));
  EXPECT_THAT(text_of(finding),
              HasSubstr(fmt::format("thread {} is in MPI_Recv", job.said(job.odd(), "tid"))));
}

TEST_P(CudaJobs, TheOthersWaitForARankThatWaitsForItsGpu) {
  const GpuNode node({});
  MpiJob job(node.job(GetParam(), 3, "stall"), 3);
  job.settle();
  for (const Words& target : {job.target(), Words{job.take_cores()}}) {
    const Json report = node.report(target);
    const Json finding = finding_named(report, "straggler");
    EXPECT_EQ(finding.at("ranks"), Json({job.odd()}));
    EXPECT_THAT(text_of(finding),
                HasSubstr("waits for its GPU (cudaStreamSynchronize), in stall()"));
    EXPECT_EQ(rank_in(report, job.odd()).at("threads").at(0).at("wait").at("kind"), "cuda");
    EXPECT_THAT(causes_in(report), IsEmpty());
  }
}

TEST_P(CudaJobs, RanksInNcclPointAtTheOneOutside) {
  const GpuNode node({});
  MpiJob job(node.job(GetParam(), 3, "skip-nccl"), 3);
  job.settle();
  const Json report = node.report(job.target());
  EXPECT_EQ(finding_named(report, "straggler").at("ranks"), Json({job.odd()}));
  EXPECT_EQ(finding_named(report, "straggler").at("certainty"), "likely");
  EXPECT_EQ(rank_in(report, job.after_odd()).at("threads").at(0).at("wait").at("call"),
            "ncclGroupEnd");
}

// Without our sample's handler: MPI's own runs, and the kernel writes the core.
TEST_P(CudaJobs, AKernelCoreShowsTheDevicePointer) {
  MPIWHY_NEEDS_KERNEL_CORES();
  MPIWHY_NEEDS_GPU_FILES();
  for (const Evidence evidence : {kRecorder, kFiles}) {
    const GpuNode node(evidence);
    const Scratch scratch;
    run({node.job(GetParam(), 2, "send-device", in_own_folder(scratch)),
         {"TMPDIR=" + scratch.path()},
         {},
         true});
    const Json report = node.report({scratch.path()});
    const Json& finding = report.at("findings").at(0);
    EXPECT_EQ(finding.at("id"), "cuda-device-pointer-on-host");
    EXPECT_EQ(finding.at("certainty"), evidence.recorder ? "proved" : "likely");
    EXPECT_THAT(finding.at("summary"),
                HasSubstr(GetParam() == "mpich" ? "MPICH and UCX" : "Open MPI"));
    const int rank = finding.at("ranks").at(0);
    const Json context = rank_in(report, rank).at("cuda").at("contexts").at(0);
    EXPECT_EQ(context.at("uuid"), evidence.recorder ? Json(uuid_of(rank)) : Json());
    EXPECT_EQ(context.at("minor"), evidence.recorder ? Json() : Json(rank + 1));
  }
}

INSTANTIATE_TEST_SUITE_P(Both, CudaJobs, testing::Values("openmpi", "mpich"),
                         [](const auto& info) { return info.param; });

TEST(CudaJobs, AThreadNeedsNoContextUnderAUcxThatPushesOne) {
  for (const bool pushes : {false, true}) {
    const GpuNode node(kRecorder, {},
                       cuda_sample(fmt::format("doubles/libuct_cuda_1_{}.so", pushes ? 19 : 18)));
    MpiJob job(node.job("mpich", 1, "unbound-thread"), 1);
    job.settle();
    const Json report = node.report(job.target() + Words{"--samples", "1"});
    if (pushes) {
      EXPECT_THAT(cuda_findings_in(report), IsEmpty());
    } else {
      EXPECT_EQ(finding_named(report, "cuda-no-current-context").at("certainty"), "likely");
    }
  }
}

TEST(CudaJobs, TheReceiversCoreAloneHintsAtTheSendersBuffer) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const GpuNode node(kRecorder);
  const Scratch scratch;
  run({node.job("mpich", 2, "send-device-large", in_own_folder(scratch)), {}, {}, true});
  const Json finding = node.report({scratch.path()}).at("findings").at(0);
  EXPECT_EQ(finding.at("id"), "cuda-device-pointer-on-host");
  EXPECT_EQ(finding.at("severity"), "hazard");
  EXPECT_THAT(text_of(finding), HasSubstr("libuct_cuda"));
}

// The stub and the static runtime here are the toolkit's own.
TEST(CudaStub, TheRealOneIsRecognizedUnderBothRuntimes) {
  const std::string stub =
      build_path("../build/cuda-toolkit/targets/x86_64-linux/lib/stubs/libcuda.so");
  MPIWHY_NEEDS(std::filesystem::exists(stub),
               "scripts/get-test-inputs.sh has not fetched the toolkit");
  const Scratch libraries;
  std::filesystem::create_symlink(stub, libraries / "libcuda.so.1");
  for (const auto& [program, recorder] :
       {std::pair{"gpu_job", false}, {"real/gpu_job", true}, {"real/gpu_job", false}}) {
    const GpuNode node({recorder}, {"LD_LIBRARY_PATH=" + libraries.path()});
    const Scratch scratch;
    const Json report =
        node.report({crash(scratch, {cuda_sample(program), "healthy"}, node.environment()).core});
    EXPECT_THAT(cuda_findings_in(report), ElementsAre("cuda-stub-driver cause []")) << program;
    const Json& cuda = report.at("ranks").at(0).at("cuda");
    EXPECT_EQ(real_path(cuda.at("driver")), real_path(stub));
    EXPECT_EQ(cuda.at("runtimes").size(), program[0] == 'r' ? 2U : 0U)
        << "the program's, and its library's";
  }
}

TEST(CudaStub, ADriverThatFindsNoGpuIsNone) {
  const GpuNode node(kRecorder, {"CUDA_VISIBLE_DEVICES="});
  const Scratch scratch;
  const std::string core =
      crash(scratch, {cuda_sample("gpu_job"), "healthy"}, node.environment()).core;
  EXPECT_THAT(cuda_findings_in(node.report({core})), IsEmpty());
  EXPECT_THAT(node.shell({"cuda", core}).output, AllOf(HasSubstr("cuInit failed with error 100"),
                                                       HasSubstr("is empty: it sees no GPU")));
}

}  // namespace
}  // namespace mpiwhy::test
