// Starts a collector on each node and gathers their answers. No node can hold up the others.
#pragma once

#include "job/local/collector.h"
#include "job/remote/route.h"
#include "job/remote/wire.h"

namespace mpiwhy {

struct NodeResults {
  std::vector<Job> parts;
  std::vector<Unread> failures;         // of nodes whose collector started
  std::vector<Unread> launch_failures;  // of the others
  std::vector<Unread> remarks;          // on nodes that did answer
  Words unreached;                      // hosts whose collector never started
  bool launcher_gave_up = false;
  bool has_partial_answer = false;  // A collector missed a further node, or a process was lost.
  bool has_strays = false;          // See WireLine::kStrays.

  // Only then does a rank's absence show that it has ended.
  bool is_complete() const {
    return failures.empty() && launch_failures.empty() && !has_partial_answer && !has_strays;
  }
};

NodeResults read_nodes(const std::vector<Route>& routes, const NodeRequest& request,
                       const Progress& progress);

}  // namespace mpiwhy
