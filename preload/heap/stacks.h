// Walks the stack of a hooked call, and keeps each different stack once, as a site.
#pragma once

#include "preload/arch/host.h"
#include "preload/heap/state.h"

namespace mpiwhy::heap {

using host::HookFrame;

using SiteIndex = std::uint32_t;

void start_stacks();

SiteIndex site_of(const HookFrame* hook);
Owner owner_of_site(SiteIndex site);
SiteCounts& counts_of(SiteIndex site);

Owner owner_of_caller(const HookFrame* hook);

struct StackFrame {
  Word pc = 0;
  Word address = 0;  // the CFA
  Word end = 0;      // of its variables
};
// The caller's frame that holds the address. Its pc is 0 if there is none.
StackFrame frame_around(const HookFrame* hook, Word address);

// Where the function that is at this pc, and has this CFA, keeps its return address.
Word return_slot(Word pc, Word frame_address);

// For when a library has been closed, since another may get its addresses.
void forget_unwind_rules();

}  // namespace mpiwhy::heap
