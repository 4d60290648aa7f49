// Applies the rules to a job's snapshots.
#pragma once

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// One failure gets one cause: the most specific.
Diagnosis diagnose(Job job);

}  // namespace mpiwhy
