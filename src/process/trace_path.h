// The paths that a trace follows back through the code, and what keeps their number bounded.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "base/containers.h"
#include "process/flow_graph.h"
#include "process/reverse_state.h"
#include "process/value_trace.h"

namespace mpiwhy {

inline constexpr std::size_t kMaxPathLength = 1500;  // instructions

// A callee that has returned, and that the path has gone back into.
struct EnteredCallee {
  const FlowGraph* caller;
  const Instruction* call;
  ReverseState::Terms at_return;
  Address returner;  // the callee, if the value is its result
};

struct TracePath {
  ReverseState state;  // just before the instruction at `at`
  Term goal;
  Address at;
  std::size_t frame = 0;
  const FlowGraph* graph = nullptr;  // null until the frame's own is needed
  bool exact = true;
  std::size_t length = 0;
  std::vector<EnteredCallee> callees;
  std::vector<std::pair<Term, ValueSource>> results;
  std::set<Address> writers;  // the instructions passed that may have written memory
};

// What the paths through one join have in common.
struct TraceJoin {
  Registers registers;
  std::set<Address> writers;
};

// The paths of one trace.
struct TraceSearch {
  int nesting = 0;
  std::deque<TracePath> work;  // the shortest first, so that one long way cannot hide the others
  std::map<std::vector<Address>, std::map<std::vector<std::uint64_t>, TraceJoin>> joins;
  std::vector<ValueSource> sources;

  void give_up(const TracePath& path) {
    ValueSource lost;
    if (!path.callees.empty()) lost.function = path.callees.front().returner;
    add_once(sources, lost);
  }
};

// Nothing while the path has yet to reach the value or the call that made it.
std::optional<ValueSource> source_of(const TracePath& path);

// A path need not go on from a join if a path that knew no more has already done so. Otherwise it
// goes on with what the two paths share, which brings every loop to an end.
bool goes_on_from_join(TraceSearch& search, TracePath& path, const ReverseState::Needs& needs);

// Goes back from `last` for as long as there is one way and no call, and queues the path there.
void undo_run(TraceSearch& search, TracePath path, const Instruction* last, bool moved);

}  // namespace mpiwhy
