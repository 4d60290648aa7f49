// The record of each block, by its address. It takes no lock.
#pragma once

#include "preload/arch/host.h"
#include "preload/heap/state.h"

namespace mpiwhy::heap {

inline constexpr Word kRegions = Word{1} << (host::kAddressBits - kRegionShift);

inline auto block_map() {
  const auto read = [](Word address) { return load(*pointer_to<Word>(address)); };
  return BlockMap<decltype(read)>{records.regions, kRegions, read};
}

// False if there is no memory for the record.
bool enter_block(const Block& block);

// False if another thread has changed the record first.
bool change_block(const Block& block, BlockEntry entry);

void forget_block(const Block& block);

}  // namespace mpiwhy::heap
