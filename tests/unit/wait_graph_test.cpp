// The wait-for graph against a plain simulation, and work with a deadline.
#include "diagnose/hang/wait_graph.h"

#include <gmock/gmock.h>

#include <future>
#include <random>

#include "base/deadline.h"

namespace mpiwhy {
namespace {

using testing::ElementsAre;
using Nodes = WaitGraph::Nodes;

WaitGraph graph_of(const std::vector<std::vector<Nodes>>& waits) {
  WaitGraph graph;
  for (std::size_t node = 0; node < waits.size(); ++node) graph.add_node();
  for (std::size_t node = 0; node < waits.size(); ++node) {
    for (const Nodes& wait : waits[node]) graph.add_wait(node, wait);
  }
  return graph;
}

std::vector<bool> stuck_by_simulation(const WaitGraph& graph) {
  std::vector<bool> stuck(graph.size(), true);
  const auto is_over = [&](const Nodes& wait) {
    return std::any_of(wait.begin(), wait.end(), [&](std::size_t each) { return !stuck[each]; });
  };
  for (std::size_t step = 0; step < graph.size() * graph.size(); ++step) {
    const auto& waits = graph.waits_of(step % graph.size());
    if (std::all_of(waits.begin(), waits.end(), is_over)) stuck[step % graph.size()] = false;
  }
  return stuck;
}

TEST(WaitGraph, AnOrWaitNeedsOneAndAnAndWaitAll) {
  EXPECT_THAT(graph_of({{{1, 2}}, {{0}}, {}}).knots(), testing::IsEmpty());
  EXPECT_THAT(graph_of({{{1}, {2}}, {{0}}, {}}).knots(), ElementsAre(Nodes{0, 1}));
}

TEST(WaitGraph, OnlyTheRootIsAKnot) {
  // 0 and 1 wait for each other, but also for the cycle of 2 and 3; 4 waits for nobody, for ever.
  EXPECT_THAT(graph_of({{{1}}, {{0}, {2}}, {{3}}, {{2}}, {Nodes()}, {{4}}}).knots(),
              ElementsAre(Nodes{2, 3}, Nodes{4}));
}

TEST(WaitGraph, AgreesWithASimulationOnRandomGraphs) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::vector<Nodes>> waits(1 + random() % 7);
    for (auto& of_node : waits) {
      of_node.resize(random() % 3);
      for (Nodes& wait : of_node)
        std::generate_n(std::back_inserter(wait), 1 + random() % 2,
                        [&] { return random() % waits.size(); });
    }
    const WaitGraph graph = graph_of(waits);
    const std::vector<bool> stuck = stuck_by_simulation(graph);
    ASSERT_EQ(graph.stuck(), stuck);
    ASSERT_EQ(graph.knots().empty(), std::count(stuck.begin(), stuck.end(), true) == 0);
  }
}

TEST(WaitGraph, ALongRingDoesNotUseUpTheStack) {
  std::vector<std::vector<Nodes>> waits(300000);
  for (std::size_t node = 0; node < waits.size(); ++node)
    waits[node] = {{(node + 1) % waits.size()}};
  EXPECT_EQ(graph_of(waits).knots().at(0).size(), waits.size());
}

TEST(Deadline, AnItemThatBlocksCostsOnlyItself) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  const auto results =
      run_with_deadline<std::size_t>(3, std::chrono::seconds(1), [&](std::size_t /*place*/) {
        return [released](std::size_t item) {
          if (item == 1) released.wait();
          return item;
        };
      });
  release.set_value();
  EXPECT_THAT(results, ElementsAre(0, std::nullopt, 2));
}

TEST(Deadline, ACrewWorksAtOnceAndOutlivesTheLossOfAllItsWorkers) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::vector<std::size_t> hired;
  std::size_t reported = 0;
  const auto make_worker = [&](std::size_t place) {
    hired.push_back(place);
    return [released](std::size_t item) {
      if (item < 2) released.wait();
      return item;
    };
  };
  const auto results = run_with_deadline<std::size_t>(
      5, std::chrono::seconds(1), make_worker, {2, [&](std::size_t done) { reported = done; }});
  release.set_value();
  EXPECT_THAT(results, ElementsAre(std::nullopt, std::nullopt, 2, 3, 4));
  EXPECT_THAT(std::vector(hired.begin(), hired.begin() + 3), ElementsAre(0, 1, 0));
  EXPECT_GE(reported, 1);
}

}  // namespace
}  // namespace mpiwhy
