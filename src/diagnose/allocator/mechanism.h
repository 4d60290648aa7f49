// Explains how one process came to have two allocators, and how to leave it with one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

struct TwoHeaps {
  ModuleIndex giver = 0;              // where blocks come from
  ModuleIndex taker = 0;              // where they are freed
  std::optional<ModuleIndex> caller;  // the module that frees them, if that is known
  bool freed_by_operator = false;     // with delete, not free
  bool is_tls_block = false;
  std::optional<ModuleIndex> declined_by;  // see AllocatorCall
};

struct Mechanism {
  std::string summary;  // follows a colon in the finding's summary
  std::vector<std::string> evidence;
  std::vector<std::string> fix;
};

Mechanism explain(const Snapshot& process, const TwoHeaps& heaps);

}  // namespace mpiwhy
