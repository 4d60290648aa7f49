// The table of a job's ranks by its GPUs, node by node.
#pragma once

#include <string>
#include <vector>

#include "model/node_use.h"
#include "report/page.h"

namespace mpiwhy {

// What the table calls it: a letter, because any number would be taken for an ordinal. Its own name
// if it is not in the table.
std::string label_of(const NodeUse& node, const Gpu& gpu);

// Nodes that are alike are shown once.
void write_gpu_tables(Page& page, const Job& job, const std::vector<NodeUse>& nodes);

}  // namespace mpiwhy
