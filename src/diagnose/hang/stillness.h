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

// As certain as the least certain thread, and proved only if all were sampled at the same time.
Stillness stillness_of(const JobGraph& graph, const WaitGraph::Nodes& threads);

// Adds the evidence and caps the finding's certainty. A merely possible finding becomes a hazard.
void limit_to(const Stillness& stillness, Finding& finding);

}  // namespace mpiwhy
