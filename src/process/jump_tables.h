// Finds where the jump of a switch may lead.
#pragma once

#include <set>

#include "process/code.h"

namespace mpiwhy {

// Empty if the jump's table is not found. If its length is unknown, these may be too many.
std::set<Address> targets_in_table(Code& code, const Instruction& jump);

}  // namespace mpiwhy
