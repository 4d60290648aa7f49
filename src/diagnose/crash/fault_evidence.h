// The lines of evidence that the rules about a faulting access share.
#pragma once

#include <string>
#include <vector>

#include "known/names.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// "solve() (a.c:3) wrote to 0x10". The crash must have an address.
std::string access_evidence(const Snapshot& process);

// " in solve() (a.c:3)": the frame to look at, which is not the faulting one if that is memcpy or
// has no code. Empty if there is no stack. The way from the fault to that frame is added to
// `evidence`.
std::string in_place_to_check(const Snapshot& process, std::vector<std::string>& evidence);

// Whether a frame of the crashed thread is in that component, going by its names.
bool has_crash_frame_in(Component component, const Snapshot& process);

// 'the log says "..."'.
std::string quoted_from_log(std::string_view line);

}  // namespace mpiwhy
