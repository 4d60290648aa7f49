// Reads a process's CUDA state from its memory, the recorder, a debugger and NVML.
#pragma once

#include <memory>
#include <optional>

#include "inspect/cuda/node_survey.h"
#include "inspect/cuda/watched_calls.h"
#include "inspect/environment.h"
#include "inspect/loader/link_map.h"
#include "inspect/threads/stacks.h"

namespace mpiwhy {

struct CudaOptions {
  bool query = false;
  std::vector<std::string> watched_calls;
  std::shared_ptr<LazySurvey> survey = std::make_shared<LazySurvey>();
};

class CudaInspection {
 public:
  CudaInspection(Target& target, Process& process, Snapshot& snapshot)
      : target_(target), process_(process), snapshot_(snapshot) {}

  // Sets the snapshot's `cuda`, if the process uses CUDA. Needs the modules, threads and crash.
  void read(const LinkMap& link_map, const Symbolizer& symbolizer, const CudaOptions& options);

  // Nothing unless the address may be device or managed memory, or is in a recorded block.
  std::optional<Pointer> locate(Address address) const;

 private:
  void find_records(const CudaOptions& options);
  std::optional<Environment> read_environment(const LinkMap& link_map) const;
  void add_gpus(const NodeSurvey& survey, const Environment& environment,
                std::vector<CudaContext> inferred, const std::vector<int>& opened_minors);
  void find_device_pointers();

  Target& target_;
  Process& process_;
  Snapshot& snapshot_;
  const LoadedModule* driver_ = nullptr;
  std::optional<CudaRecords> records_;
};

}  // namespace mpiwhy
