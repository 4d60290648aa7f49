// The lines of evidence that the rules about a faulting access share.
#pragma once

#include <string>
#include <vector>

#include "known/names.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

inline constexpr std::string_view kReturnWasOverwritten =
    "a return address on the stack was overwritten";
inline constexpr std::string_view kCatchWriteWithAsan =
    "To catch the write itself, rebuild with -fsanitize=address.";

// "solve() (a.c:3) wrote to 0x10". The crash must have an address.
std::string access_evidence(const Snapshot& process);

// " in solve() (a.c:3)": the frame that the user should check. That is a caller if the fault is in
// library code such as memcpy, or at an address without code. Empty if there is no stack. Adds a
// line to `evidence` that links the fault to that frame.
std::string in_place_to_check(const Snapshot& process, std::vector<std::string>& evidence);

// Whether a frame of the crashed thread is in that component, going by its names.
bool has_crash_frame_in(Component component, const Snapshot& process);

// 'the log says "..."'.
std::string quoted_from_log(std::string_view line);

}  // namespace mpiwhy
