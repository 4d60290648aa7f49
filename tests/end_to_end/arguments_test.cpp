// Every kind of blocking call, against the arguments that the sample drew. Unknown is allowed for
// most, and wrong for none.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/containers.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

struct Call {
  std::string name;
  Words has;
};

const std::vector<Call>& calls() {
  const Words message = {"peer", "tag", "count"};
  const Words envelope = {"peer", "tag"};
  const Words rooted = {"root", "count"};
  const Words counted = {"count"};
  static const std::vector<Call> all = {{"Send", message},
                                        {"Ssend", message},
                                        {"Recv", message},
                                        {"Sendrecv", message},
                                        {"Sendrecv_replace", message},
                                        {"Probe", envelope},
                                        {"Mprobe", envelope},
                                        {"Wait", envelope},
                                        {"Waitall", envelope},
                                        {"Waitany", envelope},
                                        {"Waitsome", envelope},
                                        {"Test", envelope},
                                        {"Barrier", {}},
                                        {"Bcast", rooted},
                                        {"Reduce", rooted},
                                        {"Allreduce", counted},
                                        {"Gather", rooted},
                                        {"Gatherv", rooted},
                                        {"Scatter", rooted},
                                        {"Scatterv", rooted},
                                        {"Allgather", counted},
                                        {"Allgatherv", counted},
                                        {"Alltoall", counted},
                                        {"Alltoallv", {}},
                                        {"Reduce_scatter", {}},
                                        {"Reduce_scatter_block", counted},
                                        {"Scan", counted},
                                        {"Exscan", counted},
                                        {"Comm_dup", {}},
                                        {"Comm_split", {}},
                                        {"Cart_create", {}},
                                        {"File_open", {}},
                                        {"Win_create", {}},
                                        {"Finalize", {}}};
  return all;
}

using Case = std::tuple<std::size_t, std::string, std::string>;

class Arguments : public testing::TestWithParam<Case> {};

TEST_P(Arguments, AreRightOrUnknown) {
  const auto& [index, mpi, variant] = GetParam();
  const Call& call = calls().at(index);
  const std::string name = "MPI_" + call.name;
  const MpiJob job({mpi, "any_call", name, 3, {}, variant});
  Json reported;
  wait_until(name, [&] {
    const Json report = shell_report(
        job.target() + Words{"--ranks", "0", "--samples", call.name == "Test" ? "1" : "2"});
    const Json& thread = report["ranks"][0]["threads"][0];
    reported = thread.at("mpi");
    return thread["moved"] != true && reported.is_object() && reported["call"] == name;
  });
  const bool is_world = call.name == "Finalize";
  const Json truth = {{"peer", job.said(0, "peer")},
                      {"root", job.said(0, "peer")},
                      {"tag", job.said(0, "tag")},
                      {"count", job.said(0, "count")},
                      {"communicator", is_world ? "MPI_COMM_WORLD" : "backwards"}};
  for (const std::string& key : call.has + Words{"communicator"}) {
    const bool is_receive = call.name.starts_with("Recv") || call.name.starts_with("Wait");
    if (!reported[key].is_null() || (is_receive && key != "count")) {
      EXPECT_EQ(reported[key], truth[key]) << key;
    }
    RecordProperty(key, reported[key].is_null() ? "unknown" : "known");  // for test-arm.sh
  }
  for (const char* key : {"peer", "tag", "root"}) {
    if (!contains(call.has, key)) {
      EXPECT_EQ(reported[key], nullptr) << key;
    }
  }
  if (!reported["communicator"].is_null()) {
    EXPECT_EQ(reported["members"], "0-2");
  }
}

std::string case_name(const testing::TestParamInfo<Case>& info) {
  const auto& [index, mpi, variant] = info.param;
  return fmt::format("{}__{}__{}", calls().at(index).name, mpi, variant);
}

// Each call is made under both MPIs and in both builds, and the pairing alternates.
std::vector<Case> cases() {
  std::vector<Case> all;
  for (std::size_t call = 0; call < calls().size(); ++call) {
    all.emplace_back(call, call % 2 == 0 ? "openmpi" : "mpich", "stripped_pie_lazy");
    all.emplace_back(call, call % 2 == 0 ? "mpich" : "openmpi", "debug_fixed_now");
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Every, Arguments, testing::ValuesIn(cases()), case_name);

}  // namespace
}  // namespace mpiwhy::test
