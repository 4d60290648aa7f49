#include "support/gpu_node.h"

#include <fmt/core.h>

namespace mpiwhy::test {

std::string uuid_of(int gpu) {
  return fmt::format("GPU-a{}112233-4455-6677-8899-aabbccddeeff", gpu);
}

bool can_make_gpu_files() {
  return run({{source_path("tests/with_gpu_files.sh"), "true"}}).status == 0;
}

Words GpuNode::environment() const {
  return Words{
             fmt::format("LD_LIBRARY_PATH={}:{}", cuda_sample("doubles"), cuda_sample("")),
             "DOUBLE_STATE=" + state_.path(),
             fmt::format("LD_PRELOAD={}:{}", evidence_.recorder ? recorder_path() : "", preload_)} +
         settings_;
}

// A machine that runs the tests may have a real NVML, which knows nothing of the doubles.
Words GpuNode::readers_environment() const {
  return Words{"LD_LIBRARY_PATH=" + cuda_sample("doubles"), "DOUBLE_STATE=" + state_.path()} +
         settings_ + (evidence_.nvml ? Words() : Words{"DOUBLE_NVML=refuses"});
}

Words GpuNode::job(const std::string& mpi, int ranks, const std::string& mode,
                   const Words& wrapper) const {
  return (evidence_.files ? Words{source_path("tests/with_gpu_files.sh")} : Words()) +
         launcher(mpi) + Words{"-n", std::to_string(ranks)} + wrapper + Words{"env"} +
         environment() + Words{cuda_sample("gpu_job." + mpi), mode, seed()};
}

Outcome GpuNode::shell(const Words& arguments) const {
  return run({Words{mpiwhy_path()} + arguments, readers_environment()});
}

Outcome GpuNode::attached(const std::string& debugger, int pid, const Words& commands) const {
  return (debugger == "gdb" ? gdb_attached : lldb_attached)(pid, commands, readers_environment());
}

Words cuda_findings_in(const Json& report) {
  Words found;
  for (const Json& each : report.at("findings")) {
    const std::string id = each.at("id");
    if (id.starts_with("cuda-"))
      found.push_back(fmt::format("{} {} {}", id, each.at("severity").get<std::string>(),
                                  each.at("ranks").dump()));
  }
  return found;
}

}  // namespace mpiwhy::test
