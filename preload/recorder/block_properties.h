// Asks the driver where a block lies, when the call that gave it does not say.
#pragma once

#include "preload/recorder/ledger.h"

namespace mpiwhy::recorder {

// As in cuda.h. A test checks them against it.
struct AllocationProperties {
  int type, handle_types, location_type, location_id;
  std::array<std::uint64_t, 2> others;
};
enum LocationType : std::uint8_t { kOnDevice = 1, kOnHost, kOnHostNode, kOnCurrentHostNode };
enum MemoryType : std::uint8_t { kHostMemory = 1, kDeviceMemory };
enum PointerAttribute : std::uint8_t { kMemoryType = 2, kIsManaged = 8, kDeviceOrdinal = 9 };

// Of a call that has worked. `real` is the function that was called. The questions only read.
records::BlockProperties ask_about_block(const void* real, const records::Event& event);

}  // namespace mpiwhy::recorder
