#include "diagnose/hang/wait_graph.h"

#include "base/containers.h"
#include "base/strong_components.h"

namespace mpiwhy {

using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;

Node WaitGraph::add_node() {
  waits_.emplace_back();
  return waits_.size() - 1;
}

std::vector<bool> WaitGraph::stuck() const {
  std::vector<Node> waiter;  // of each wait
  // For each node, the waits that it can end, as linked lists in one vector. Links count from 1.
  struct End {
    std::size_t wait;
    std::size_t next;
  };
  std::vector<End> ends;
  std::vector<std::size_t> first_end(size());
  std::vector<std::size_t> left(size());
  Nodes released;
  for (Node node = 0; node < size(); ++node) {
    left[node] = waits_[node].size();
    if (left[node] == 0) released.push_back(node);
    for (const Nodes& wait : waits_[node]) {
      for (const Node target : wait) {
        ends.push_back({waiter.size(), first_end[target]});
        first_end[target] = ends.size();
      }
      waiter.push_back(node);
    }
  }
  std::vector<bool> is_stuck(size(), true);
  std::vector<bool> is_over(waiter.size());
  for (std::size_t i = 0; i < released.size(); ++i) {
    is_stuck[released[i]] = false;
    for (std::size_t at = first_end[released[i]]; at != 0; at = ends[at - 1].next) {
      const std::size_t wait = ends[at - 1].wait;
      if (!is_over[wait] && --left[waiter[wait]] == 0) released.push_back(waiter[wait]);
      is_over[wait] = true;
    }
  }
  return is_stuck;
}

std::vector<Nodes> WaitGraph::knots() const {
  const std::vector<bool> is_stuck = stuck();
  Edges endless;
  for (Node node = 0; node < size(); ++node) {
    for (const Nodes& wait : waits_[node]) {
      if (!all_of(wait, [&](Node each) { return is_stuck[each]; })) continue;
      for (const Node target : wait) endless.emplace_back(node, target);
    }
  }
  const std::vector<std::size_t> component = strong_components(size(), endless);
  std::vector<bool> leads_out(size());
  for (const auto& [from, to] : endless) {
    if (component[from] != component[to]) leads_out[component[from]] = true;
  }
  std::vector<Nodes> found;
  std::vector<std::size_t> number(size());  // of each component's knot, from 1
  for (Node node = 0; node < size(); ++node) {
    if (!is_stuck[node] || leads_out[component[node]]) continue;
    if (number[component[node]] == 0) {
      found.emplace_back();
      number[component[node]] = found.size();
    }
    found[number[component[node]] - 1].push_back(node);
  }
  return found;
}

std::vector<bool> WaitGraph::awaited_by(const Nodes& waiters) const {
  std::vector<bool> awaited(size());
  Nodes work = waiters;
  while (!work.empty()) {
    const Node node = work.back();
    work.pop_back();
    for (const Nodes& wait : waits_[node]) {
      for (const Node target : wait) {
        if (!awaited[target]) work.push_back(target);
        awaited[target] = true;
      }
    }
  }
  return awaited;
}

}  // namespace mpiwhy
