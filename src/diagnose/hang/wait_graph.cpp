#include "diagnose/hang/wait_graph.h"

#include <algorithm>
#include <utility>

namespace mpiwhy {
namespace {

using Node = WaitGraph::Node;
using Nodes = WaitGraph::Nodes;

// Appends the unseen nodes that `start` leads to, each after all that it leads to. It keeps its
// own stack, because a ring may be as long as the job is large.
void visit(const std::vector<Nodes>& edges, Node start, std::vector<bool>& seen, Nodes& finished) {
  if (seen[start]) return;
  seen[start] = true;
  std::vector<std::pair<Node, std::size_t>> path = {{start, 0}};
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (next == edges[node].size()) {
      finished.push_back(node);
      path.pop_back();
    } else if (const Node target = edges[node][next++]; !seen[target]) {
      seen[target] = true;
      path.emplace_back(target, 0);
    }
  }
}

}  // namespace

Node WaitGraph::add_node() {
  waits_.emplace_back();
  return waits_.size() - 1;
}

std::vector<bool> WaitGraph::stuck() const {
  std::vector<Node> waiter;  // of each wait
  std::vector<std::vector<std::size_t>> ends(size());
  std::vector<std::size_t> left(size());
  Nodes released;
  for (Node node = 0; node < size(); ++node) {
    left[node] = waits_[node].size();
    if (left[node] == 0) released.push_back(node);
    for (const Nodes& wait : waits_[node]) {
      for (const Node target : wait) ends[target].push_back(waiter.size());
      waiter.push_back(node);
    }
  }
  std::vector<bool> is_stuck(size(), true);
  std::vector<bool> is_over(waiter.size());
  for (std::size_t i = 0; i < released.size(); ++i) {
    is_stuck[released[i]] = false;
    for (const std::size_t wait : ends[released[i]]) {
      if (!is_over[wait] && --left[waiter[wait]] == 0) released.push_back(waiter[wait]);
      is_over[wait] = true;
    }
  }
  return is_stuck;
}

// Kosaraju's algorithm, on the waits that never end.
std::vector<Nodes> WaitGraph::knots() const {
  const std::vector<bool> is_stuck = stuck();
  std::vector<Nodes> forward(size());
  std::vector<Nodes> backward(size());
  for (Node node = 0; node < size(); ++node) {
    for (const Nodes& wait : waits_[node]) {
      if (!std::all_of(wait.begin(), wait.end(), [&](Node each) { return is_stuck[each]; }))
        continue;
      for (const Node target : wait) {
        forward[node].push_back(target);
        backward[target].push_back(node);
      }
    }
  }
  Nodes order;
  std::vector<bool> seen(size());
  for (Node node = 0; node < size(); ++node) {
    if (is_stuck[node]) visit(backward, node, seen, order);
  }
  std::vector<Nodes> found;
  seen.assign(size(), false);
  std::reverse(order.begin(), order.end());
  for (const Node node : order) {
    Nodes component;
    visit(forward, node, seen, component);
    std::sort(component.begin(), component.end());
    const auto stays_inside = [&](Node member) {
      return std::all_of(forward[member].begin(), forward[member].end(), [&](Node target) {
        return std::binary_search(component.begin(), component.end(), target);
      });
    };
    if (!component.empty() && std::all_of(component.begin(), component.end(), stays_inside)) {
      found.push_back(std::move(component));
    }
  }
  std::sort(found.begin(), found.end());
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
