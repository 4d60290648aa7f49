// Builds the command that runs a job again with `--heap`.
#pragma once

#include <optional>
#include <string_view>

#include "diagnose/finding.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// Whether the misuse stays on its block's own page, where only a watchpoint could see it, and the
// process can have none.
bool escapes_guard(const Snapshot& process);

// With guard pages, to stop at the bad access; or to see what is `lacking`, if that is given.
// Nothing if this run has tried all that there is.
std::optional<Rerun> rerun_to_catch(const Snapshot& process, std::string_view lacking = "");

// With plain `--heap`, for where blocks are allocated and freed. Nothing if this run had that.
std::optional<Rerun> rerun_for_sites(const Snapshot& process, std::string_view lacking);

}  // namespace mpiwhy
