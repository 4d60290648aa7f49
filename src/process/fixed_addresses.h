// Puts together the addresses that an architecture builds in two instructions, which may lie far
// apart: one for the page, and one for the offset in it.
#pragma once

#include <map>

#include "arch/architecture.h"

namespace mpiwhy {

// Both are by the address of the instruction.
struct FixedAddresses {
  std::map<Address, Address> bases;  // what the base register of its memory operand holds
  std::map<Address, Address> slots;  // where a call or jump has just loaded its register from
};

// A jump table's cases are not known here, so a base may be wrong in one. The bases serve to find
// tables and what else code refers to, and never give an argument its value.
FixedAddresses find_fixed_addresses(const Architecture& architecture, Address start,
                                    Bytes function);

}  // namespace mpiwhy
