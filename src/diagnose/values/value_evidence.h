// Adds the failing source line and its variables to what the rules have found.
#pragma once

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// No finding, and no certainty, depends on this: a saved snapshot may lack the values.
void add_value_evidence(Diagnosis& job);

}  // namespace mpiwhy
