// How sure it is that threads have stayed in their waits, and by what evidence.
#pragma once

#include "diagnose/finding.h"
#include "diagnose/hang/job_graph.h"

namespace mpiwhy {

struct Stillness {
  Certainty certainty = Certainty::kProved;
  std::string evidence;  // "it was the same in 4 samples over 0.8 s, and ..."
};

// For one thread that waits in MPI, or else for a lock or in NCCL.
Certainty certainty_of_wait(const JobGraph& graph, WaitGraph::Node thread);

// That of the least sure of them, and only if they were all watched at one time.
Stillness stillness_of(const JobGraph& graph, const WaitGraph::Nodes& threads);

// Adds the evidence, and lowers the finding to it. What is only possible is no cause.
void limit_to(const Stillness& stillness, Finding& finding);

}  // namespace mpiwhy
