// The imaginary node of the test doubles in samples/cuda/doubles, and jobs on it.
#pragma once

#include <string>

#include "support/crash.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {

inline std::string cuda_sample(const std::string& name) { return sample("cuda/" + name); }
inline std::string recorder_path() { return build_path("lib/libmpiwhy-recorder.so"); }

// As node.h gives them.
std::string uuid_of(int gpu);

// Whether tests/with_gpu_files.sh can have its mount namespace.
bool can_make_gpu_files();
#define MPIWHY_NEEDS_GPU_FILES() \
  MPIWHY_NEEDS(can_make_gpu_files(), "unshare --mount is not allowed")

// What can tell of a process's contexts.
struct Evidence {
  bool recorder = false;
  bool nvml = false;
  bool files = false;  // /dev/nvidiaN and /proc/driver/nvidia
};

class GpuNode {
 public:
  // `settings` are variables for the doubles and the samples.
  explicit GpuNode(Evidence evidence, Words settings = {}, std::string preload = {})
      : evidence_(evidence), settings_(std::move(settings)), preload_(std::move(preload)) {}

  // For a program that is to run there, and for an mpiwhy or a debugger that is to read it.
  Words environment() const;
  Words readers_environment() const;

  // The launch line of gpu_job. `wrapper` goes in front of each rank's command.
  Words job(const std::string& mpi, int ranks, const std::string& mode,
            const Words& wrapper = {}) const;

  Outcome shell(const Words& arguments) const;
  Json report(const Words& arguments) const {
    return report_in(shell(arguments + Words{"--json"}));
  }

  // `debugger` is "gdb" or "lldb".
  Outcome attached(const std::string& debugger, int pid, const Words& commands) const;

 private:
  Evidence evidence_;
  Words settings_;
  std::string preload_;
  Scratch state_;
};

// The findings about CUDA, as "ID SEVERITY RANKS".
Words cuda_findings_in(const Json& report);

}  // namespace mpiwhy::test
