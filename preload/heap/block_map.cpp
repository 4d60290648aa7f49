#include "preload/heap/block_map.h"

namespace mpiwhy::heap {
namespace {

constexpr Word kSlab = 1U << 20U;

constinit Word next_page = 0;
constinit Word slab_end = 0;
constinit Word slab_lock = 0;

// A thread that finds the lock taken maps a page of its own, so a signal handler cannot deadlock.
Word new_page() {
  if (!replace(slab_lock, 0, 1)) return map_table(kPage);
  if (next_page == slab_end) {
    next_page = map_table(kSlab);
    slab_end = next_page != 0 ? next_page + kSlab : 0;
  }
  const Word page = next_page;
  if (page != 0) next_page += kPage;
  store(slab_lock, 0);
  return page;
}

Chunk* made_chunk(Word address) {
  if (address >> kRegionShift >= kRegions) return nullptr;
  Word& region = pointer_to<Word>(records.regions)[address >> kRegionShift];
  if (load(region) == 0) {
    constexpr Word kBytes = kChunksInRegion * sizeof(Chunk);
    const Word chunks = map_table(kBytes);
    if (chunks != 0 && !replace(region, 0, chunks)) unmap_table(chunks, kBytes);
  }
  return pointer_to<Chunk>(block_map().chunk_of(address));
}

Word& entry_word(const Block& block) {
  return *pointer_to<Word>(block_map().entry_of(block.start));
}

}  // namespace

bool enter_block(const Block& block) {
  Chunk* chunk = made_chunk(block.start);
  if (chunk == nullptr) return false;
  if (load(chunk->entries) == 0) replace(chunk->entries, 0, new_page());
  if (load(chunk->entries) == 0) return false;
  const Word last = (block.end() + block.back_zone()) >> kChunkShift;
  for (Word index = (block.start >> kChunkShift) + 1; index <= last; ++index) {
    if (Chunk* covered = made_chunk(index << kChunkShift)) store(covered->cover, block.start);
  }
  store(entry_word(block), std::bit_cast<Word>(block.entry));
  return true;
}

bool change_block(const Block& block, BlockEntry entry) {
  return replace(entry_word(block), std::bit_cast<Word>(block.entry), std::bit_cast<Word>(entry));
}

void forget_block(const Block& block) { store(entry_word(block), 0); }

}  // namespace mpiwhy::heap
