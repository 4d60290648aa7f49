// Applies the rules to a job's snapshots.
#pragma once

#include "model/finding.h"

namespace mpiwhy {

// Fills in the findings, the deaths and the waits. One failure gets one cause: the most specific.
void diagnose(Job& job);

}  // namespace mpiwhy
