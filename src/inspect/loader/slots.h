// What a module's slots are bound to, or will be on first use.
#pragma once

#include <optional>

#include "inspect/loader/link_map.h"
#include "process/code.h"

namespace mpiwhy {

struct ResolvedSlot {
  Definition definition;
  bool bound = true;  // false if the loader has yet to fill it in, and this is what it will find
};

// Nothing for a weak symbol that nobody defines, and where neither memory nor the loader can tell.
std::optional<ResolvedSlot> resolve_slot(Code& code, const LinkMap& link_map,
                                         const LoadedModule& module, const Slot& slot);

}  // namespace mpiwhy
