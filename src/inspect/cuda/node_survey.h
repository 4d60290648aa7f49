// The GPUs of this machine, and the processes that NVML reports on them.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/cuda.h"

namespace mpiwhy {

struct NodeSurvey {
  struct Client {
    int pid = 0;
    std::size_t gpu = 0;
    std::optional<std::uint64_t> memory;
    bool through_mps = false;
  };

  std::vector<Gpu> gpus;  // in the order of their PCI addresses
  std::vector<Client> clients;
  std::vector<std::string> problems;  // each completes "NVML ..."
  int denied_gpus = 0;                // those that we may not open, and that are not in `gpus`
  bool has_foreign_pids = false;      // in a container, NVML may give the host's pids
};

// Taken once for all ranks, and only if one of them has the driver loaded.
class LazySurvey {
 public:
  // The pid is any such rank's: in a container, its /proc may show the GPUs where ours does not.
  const NodeSurvey& get(int pid);

 private:
  std::once_flag taken_;
  NodeSurvey survey_;
};

// Parses /proc/driver/nvidia/gpus/*/information.
Gpu parse_gpu_information(std::string_view text);

// "0000:3b:00.0", also for NVML's "00000000:3B:00.0".
std::optional<std::string> pci_address(std::string_view text);

}  // namespace mpiwhy
