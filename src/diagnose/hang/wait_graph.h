// A wait-for graph with and-waits and or-waits.
#pragma once

#include <cstddef>
#include <vector>

namespace mpiwhy {

class WaitGraph {
 public:
  using Node = std::size_t;
  using Nodes = std::vector<Node>;

  Node add_node();
  std::size_t size() const { return waits_.size(); }

  // A node goes on once each of its waits is over, and a wait is over once any of its nodes goes
  // on. So a node without waits is free, and a wait without nodes never ends.
  void add_wait(Node node, Nodes any_of) { waits_.at(node).push_back(std::move(any_of)); }
  void set_free(Node node) { waits_.at(node).clear(); }
  bool is_free(Node node) const { return waits_.at(node).empty(); }
  const std::vector<Nodes>& waits_of(Node node) const { return waits_.at(node); }

  // For each node, whether it can never go on.
  std::vector<bool> stuck() const;

  // The root causes: each set of stuck nodes that wait for each other, and for no other such set.
  std::vector<Nodes> knots() const;

  // For each node, whether one of these waits for it, directly or not.
  std::vector<bool> awaited_by(const Nodes& waiters) const;

 private:
  std::vector<std::vector<Nodes>> waits_;
};

}  // namespace mpiwhy
