// How to get from a frame to its caller's, from the module's .eh_frame. libgcc's unwinder reads
// that anew for every frame, which takes many times as long as a malloc.
#pragma once

#include "preload/arch/host.h"
#include "preload/heap/state.h"

namespace mpiwhy::heap {

struct UnwindRule {
  enum Base : std::uint8_t { kNone, kStackPointer, kFramePointer };

  static constexpr unsigned kFrameBits = 28 - host::kSavedPlacesBits;

  std::uint32_t base : 2;  // of the CFA; with kNone the stack cannot be followed further
  std::uint32_t frame_words : kFrameBits;  // from that register to the CFA
  std::uint32_t saved_places : host::kSavedPlacesBits;
  std::uint32_t owner : 2;

  host::SavedPlaces saved() const { return host::unpack(saved_places, frame_words); }
};

UnwindRule read_unwind_rule(Word return_address);

}  // namespace mpiwhy::heap
