// Judges the processes that neither failed nor are blamed, and from them how far a hang is ruled
// out.
#pragma once

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Fills in the survivors and the outlook. A hang is ruled out only if every rank is seen to move.
void judge_survivors(Diagnosis& diagnosis);

}  // namespace mpiwhy
