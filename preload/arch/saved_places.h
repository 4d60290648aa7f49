// Where a function has saved its caller's frame pointer and its return address.
#pragma once

#include <cstdint>

namespace mpiwhy::host {

// In words below the CFA. 0 if it is not saved, and kLost if it is kept in some other way.
struct SavedPlaces {
  static constexpr std::uint64_t kLost = UINT32_MAX;

  std::uint64_t frame_pointer = 0;
  std::uint64_t return_address = 0;
};

}  // namespace mpiwhy::host
