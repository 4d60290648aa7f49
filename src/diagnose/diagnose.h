// Applies the rules to a job's snapshots.
#pragma once

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Fills in the findings, the deaths and the waits. One failure gets one cause: the most specific.
Diagnosis diagnose(Job job);

}  // namespace mpiwhy
