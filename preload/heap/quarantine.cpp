#include "preload/heap/quarantine.h"

#include <sys/resource.h>

#include "preload/heap/blocks.h"
#include "preload/heap/guard_pages.h"

namespace mpiwhy::heap {
namespace {

constexpr Word kRingSize = std::tuple_size_v<decltype(Quarantine::ring)>;
constexpr Word kGuardedQuarantine = kQuarantines - 1;
constexpr Word kMaxHeldBlocks = 2048;
constexpr Word kMaxHeldBytes = 2U << 20U;
// A block has left the cache by the time that it is checked and given back.
constexpr Word kFetchedAhead = 4;

// A guarded block that is freed takes only address space.
constinit Word max_held_address_space = Word{16} << 30U;
constinit Word threads_seen = 0;
constinit thread_local Word own_quarantine = kQuarantines;

Word room_for(const Block& block) {
  return block.is_guarded() ? max_held_address_space : kMaxHeldBytes;
}

Word cost_of(const Block& block) {
  return block.size() + (block.is_guarded() ? 4 * host::page_size() : 0);
}

void give_back(const Block& block) {
  forget_block(block);
  if (block.is_guarded()) return unmap_guarded(block);
  call_allocator(allocators[block.entry.heap].free,
                 block.start - (Word{8} << block.entry.front_shift));
}

// It never waits for good: the holder may be this thread under a signal, or be gone after a fork.
Quarantine* lock_quarantine(const Block& block) {
  constexpr Word kMaxTries = 4096;
  if (own_quarantine == kQuarantines) own_quarantine = add(threads_seen, 1);
  for (Word tries = 0; tries < kMaxTries; ++tries) {
    const Word index =
        block.is_guarded() ? kGuardedQuarantine : (own_quarantine + tries) % kGuardedQuarantine;
    Quarantine& quarantine = pointer_to<Quarantine>(records.quarantines)[index];
    if (load(quarantine.lock) == 0 && replace(quarantine.lock, 0, 1)) return &quarantine;
  }
  return nullptr;
}

void fetch_into_cache(const Block& block) {
  __builtin_prefetch(pointer_to<void>(block.start - 2 * kFrontZone));
  __builtin_prefetch(pointer_to<void>(block.start + block.size() / 2));
  __builtin_prefetch(pointer_to<void>(block.end() + block.back_zone()));
  __builtin_prefetch(pointer_to<void>(block_map().entry_of(block.start)));
}

// It unlocks the quarantine, before any allocator is called: those may call free themselves.
void release_due_blocks(Quarantine& quarantine, const Block& latest) {
  const Word most = latest.is_guarded() ? kRingSize - 1 : kMaxHeldBlocks;
  const auto is_over = [&] {
    return !is_checking_all.load(std::memory_order_relaxed) &&
           (quarantine.added - quarantine.released > most ||
            quarantine.held_bytes > room_for(latest));
  };
  for (bool is_locked = true; is_locked;) {
    Block due;
    while (!due && is_over()) {
      FreedBlock& oldest = quarantine.ring[quarantine.released++ % kRingSize];
      if (std::exchange(oldest.is_held, 0) == 0) continue;
      due = {oldest.start, oldest.entry};
      quarantine.held_bytes -= cost_of(due);
    }
    const FreedBlock& soon = quarantine.ring[(quarantine.released + kFetchedAhead) % kRingSize];
    const Block next{soon.start, soon.entry};
    const bool is_more_due = is_over();
    store(quarantine.lock, 0);
    if (!due) return;
    if (!due.is_guarded()) check_block(due, 0);
    give_back(due);
    fetch_into_cache(next);
    is_locked = is_more_due && replace(quarantine.lock, 0, 1);
  }
}

bool add_to_quarantine(const Block& block, SiteIndex site, bool is_held) {
  Quarantine* quarantine = lock_quarantine(block);
  if (quarantine == nullptr) return false;
  // A full ring can only lose the block. That happens while all blocks are checked.
  if (quarantine->added - quarantine->released < kRingSize) {
    quarantine->ring[quarantine->added++ % kRingSize] = {block.start, block.entry, site, is_held};
    if (is_held) quarantine->held_bytes += cost_of(block);
  }
  release_due_blocks(*quarantine, block);
  return true;
}

}  // namespace

void start_quarantines() {
  records.quarantines = take_table(kQuarantines * sizeof(Quarantine));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0)
    max_held_address_space = std::min<Word>(max_held_address_space, limit.rlim_cur / 16);
}

bool fits_quarantine(const Block& block) { return cost_of(block) <= room_for(block) / 2; }

void put_in_quarantine(const Block& block, SiteIndex site) {
  const bool is_checking = is_checking_all.load(std::memory_order_relaxed);
  const bool is_held = fits_quarantine(block) || is_checking;
  if (block.is_guarded()) close_guarded(block, is_checking);
  if (!add_to_quarantine(block, site, is_held) || !is_held) give_back(block);
}

void remember_freed(const Block& block, SiteIndex site) { add_to_quarantine(block, site, false); }

}  // namespace mpiwhy::heap
