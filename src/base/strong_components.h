// The strongly connected components of a directed graph.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace mpiwhy {

using Edges = std::vector<std::pair<std::size_t, std::size_t>>;  // from, to

// For each node, the number of its component. No edge leads to a higher number.
std::vector<std::size_t> strong_components(std::size_t nodes, const Edges& edges);

}  // namespace mpiwhy
