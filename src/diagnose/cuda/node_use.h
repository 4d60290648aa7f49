// A job's ranks and the GPUs that they know of, node by node.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/job.h"

namespace mpiwhy {

struct NodeUse {
  std::optional<std::string> host;
  std::vector<std::size_t> processes;
  std::vector<Gpu> gpus;

  // Its index in `gpus`. Nothing if it matches none of them, or several.
  std::optional<std::size_t> index_of(const Gpu& gpu) const;
};

// `members` are the indexes of one job's processes. Nodes without CUDA are left out.
std::vector<NodeUse> gpu_use_by_node(const Job& job, const std::vector<std::size_t>& members);

// The context that MPI_Init made on another GPU than the program then chose. May be null.
const CudaContext* misplaced_by_mpi_init(const CudaState& cuda);

}  // namespace mpiwhy
