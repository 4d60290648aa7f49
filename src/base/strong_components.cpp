#include "base/strong_components.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace mpiwhy {

// Tarjan's algorithm. It keeps its own stack, because a ring may be as long as the job is large.
std::vector<std::size_t> strong_components(std::size_t nodes, const Edges& edges) {
  std::vector<std::size_t> start(nodes + 1);  // of each node's targets
  for (const auto& [from, to] : edges) ++start[from + 1];
  std::partial_sum(start.begin(), start.end(), start.begin());
  std::vector<std::size_t> next = start;
  std::vector<std::size_t> targets(edges.size());
  for (const auto& [from, to] : edges) targets[next[from]++] = to;
  next = start;

  constexpr std::size_t kNone = std::numeric_limits<std::size_t>::max();
  std::vector<std::size_t> component(nodes, kNone);
  std::vector<std::size_t> lowest(nodes, kNone);  // the first place in `open` that it leads to
  std::vector<std::size_t> open;
  std::vector<std::size_t> path;
  std::size_t count = 0;
  const auto enter = [&](std::size_t node) {
    lowest[node] = open.size();
    open.push_back(node);
    path.push_back(node);
  };
  for (std::size_t root = 0; root < nodes; ++root) {
    if (lowest[root] == kNone) enter(root);
    while (!path.empty()) {
      const std::size_t node = path.back();
      if (next[node] == start[node + 1]) {
        path.pop_back();
        if (open[lowest[node]] != node) continue;
        for (; open.size() > lowest[node]; open.pop_back()) component[open.back()] = count;
        ++count;
      } else if (const std::size_t target = targets[next[node]]; lowest[target] == kNone) {
        enter(target);
      } else {
        if (component[target] == kNone) lowest[node] = std::min(lowest[node], lowest[target]);
        ++next[node];
      }
    }
  }
  return component;
}

}  // namespace mpiwhy
