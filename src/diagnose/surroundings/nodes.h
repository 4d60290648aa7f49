// What sets one node of a job apart from the others.
#pragma once

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Adds the nodes-differ hazards, and tells where all the ranks that a finding blames share a node.
void compare_nodes(Diagnosis& job);

}  // namespace mpiwhy
