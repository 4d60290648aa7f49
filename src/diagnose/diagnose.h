// Applies the rules to a job's snapshots.
#pragma once

#include "model/finding.h"

namespace mpiwhy {

// Fills in the findings and the deaths. One failure gets one cause: the most specific.
void diagnose(Job& job);

}  // namespace mpiwhy
