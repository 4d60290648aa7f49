// The stacks of all ranks, merged into one tree from their outermost frames inwards.
#pragma once

#include "model/finding.h"
#include "report/page.h"

namespace mpiwhy {

// The branches with the fewest ranks come first. Unless the page is to show all, MPI's inner
// frames and the libraries' idle threads are left out.
void write_stack_tree(Page& page, const Job& job, const std::vector<std::size_t>& processes);

}  // namespace mpiwhy
