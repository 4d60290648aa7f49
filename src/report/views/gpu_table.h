// The table of a job's ranks by its GPUs, node by node.
#pragma once

#include <string>
#include <vector>

#include "diagnose/cuda/node_use.h"
#include "report/document.h"

namespace mpiwhy {

// The GPU's letter in the table; a number would be mistaken for a CUDA ordinal. Its own name if it
// is not in the table.
std::string label_of(const NodeUse& node, const Gpu& gpu);

// The first row of a table has its headings.
struct GpuTable {
  std::string title;
  std::vector<std::vector<std::string>> gpus;
  std::vector<std::vector<std::string>> ranks;  // a column for each GPU
  std::string alike;                            // the other nodes that it stands for, if any
};

// One for each kind of node, the rarest first; with `each_node`, one for each node.
std::vector<GpuTable> gpu_tables(const Job& job, const std::vector<NodeUse>& nodes, bool each_node);

void write_gpu_tables(Document& document, const Job& job, const std::vector<NodeUse>& nodes);

}  // namespace mpiwhy
