// Fortran's three MPI interfaces, and the OpenMP runtimes of GCC and LLVM.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

using testing::Combine;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Values;
using Pair = std::tuple<std::string, std::string>;

std::string pair_name(const testing::TestParamInfo<Pair>& info) {
  std::string name = std::get<0>(info.param) + "_" + std::get<1>(info.param);
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

class Fortran : public testing::TestWithParam<Pair> {};

TEST_P(Fortran, CallsReadAsInC) {
  const auto& [mpi, interface] = GetParam();
  for (const std::string call :
       {"MPI_Recv", "MPI_Send", "MPI_Probe", "MPI_Sendrecv", "MPI_Wait", "MPI_Allreduce"}) {
    MpiJob job(launcher(mpi) + Words{"-n", "2", sample(fmt::format("calls_{}.{}", interface, mpi)),
                                     call, seed()},
               2);
    Json thread;
    wait_until(call, [&] {
      thread = rank_in(shell_report(job.target() + Words{"--samples", "1"}), 1)["threads"][0];
      return thread["mpi"].is_object() && thread["mpi"]["call"] == call &&
             !thread["mpi"]["communicator"].is_null() &&
             (call == "MPI_Allreduce" || !thread["mpi"]["tag"].is_null());
    });
    EXPECT_EQ(thread["mpi"]["peer"], call == "MPI_Allreduce" ? Json() : Json(0)) << call;
    EXPECT_EQ(thread["mpi"]["tag"], call == "MPI_Allreduce" ? Json() : Json(job.said(1, "tag")))
        << call;
    EXPECT_THAT(thread["frames"].dump(), HasSubstr(R"("halo::exchange")"));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Fortran,
                         Combine(Values("openmpi", "mpich"), Values("mpif", "mpi", "f08")),
                         pair_name);

class OpenMp : public testing::TestWithParam<Pair> {};

TEST_P(OpenMp, ATeamPointsAtWhoIsLateAndIdleWorkersFoldAway) {
  const std::string& compiler = std::get<0>(GetParam());
  const std::string& mode = std::get<1>(GetParam());
  MpiJob job(launcher("openmpi") + Words{"-n", "2", sample("team." + compiler), mode, seed()}, 2);
  job.settle();
  const Json report = shell_report(job.target());
  const Json threads = rank_in(report, job.odd())["threads"];
  const int late = job.said(job.odd(), "late");
  const auto waiting = std::count_if(threads.begin(), threads.end(), [&](const Json& each) {
    return each["wait"].is_object() && each["wait"]["kind"] == "openmp" &&
           each["wait"]["owner"] == (mode == "idle" ? Json() : Json(late)) &&
           each["helper"] == (mode == "idle");
  });
  EXPECT_EQ(waiting, 3);
  EXPECT_THAT(finding_names(report),
              ElementsAre(mode == "lock" ? "thread-deadlock cause" : "straggler hazard"));
  EXPECT_EQ(report["findings"][0]["ranks"], Json({job.odd()}));
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(fmt::format("thread {} of", late)));
  if (mode == "idle") {
    EXPECT_THAT(shell(Words{"ranks"} + job.target()).output,
                HasSubstr("Left out: 7 idle helper threads"));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, OpenMp,
                         Combine(Values("gcc", "clang"),
                                 Values("idle", "late-worker", "late-at-end", "late-leader",
                                        "lock")),
                         pair_name);

}  // namespace
}  // namespace mpiwhy::test
