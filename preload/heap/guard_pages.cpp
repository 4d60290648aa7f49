// Memory goes back through libc's functions, whose hooks keep MPI's registration caches right.
#include "preload/heap/guard_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>

#include "preload/arch/host.h"
#include "preload/common/guards.h"

namespace mpiwhy::heap {
namespace {

constexpr Word kMaxGuardedBlocks = 200'000;  // Each takes a page of memory at least.
constexpr Word kSmallLibraryBlocksOfSite = 1000;
constexpr Word kGuardedResizesOfSite = 2000;

// A live block takes two mappings. A third of the kernel's limit is left to the program.
constinit Word guard_budget = 65530 / 3;
constinit Word live_guarded = 0;
constinit Word page_size = kPage;

struct Pages {
  Word start;
  Word bytes;
};

Pages pages_of(const Block& block) {
  const Word start = (block.start - kFrontZone) & ~(page_size - 1);
  return {start, block.guard_page() - start};
}

// The program's own blocks come first, and no one site may take all the room from the others.
bool deserves_guard(Word size, SiteIndex site) {
  const Word live = load(live_guarded);
  if (size == records.watched_size && size != 0) return live < guard_budget;
  const SiteCounts& counts = counts_of(site);
  const Word of_site = load(counts.allocations) - load(counts.releases);
  if (live > guard_budget / 2 && of_site > guard_budget / 8) return false;
  if (size > 16 * kPage && load(counts.releases) > kGuardedResizesOfSite) return false;
  if (owner_of_site(site) == Owner::kProgram) return live < guard_budget - guard_budget / 16;
  if (size >= kPage) return live < guard_budget / 4 * 3;
  return live < guard_budget / 3 && load(counts.allocations) < kSmallLibraryBlocksOfSite;
}

}  // namespace

void start_guard_pages() {
  const int file = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
  std::array<char, 32> text{};
  if (Word most = 0; read(file, text.data(), text.size()) > 0 &&
                     std::from_chars(text.begin(), text.end(), most).ec == std::errc())
    guard_budget = most / 3;
  page_size = host::page_size();
  guard_budget = std::min(guard_budget, kMaxGuardedBlocks * kPage / page_size);
  close(file);
}

Word map_guarded(Word size, Word alignment, SiteIndex site) {
  if (owner_of_site(site) == Owner::kMpi && size != records.watched_size) return 0;
  const recorder::KeepErrno keep;
  const Word padded = (size + alignment - 1) & ~(alignment - 1);
  const Word bytes = (kFrontZone + padded + page_size - 1) & ~(page_size - 1);
  const long mapping = alignment <= kPage && deserves_guard(size, site)
                           ? syscall(SYS_mmap, nullptr, bytes + 2 * page_size, PROT_NONE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                           : -1;
  if (mapping != -1 &&
      syscall(SYS_mprotect, mapping + page_size, bytes, PROT_READ | PROT_WRITE) == 0) {
    add(live_guarded, 1);
    add(records.guarded_blocks, 1);
    return mapping + page_size + bytes - padded;
  }
  if (mapping != -1) syscall(SYS_munmap, mapping, bytes + 2 * page_size);
  add(records.unguarded_blocks, 1);
  return 0;
}

void close_guarded(const Block& block, bool stays_readable) {
  add(live_guarded, -1);
  if (stays_readable) return;
  const auto [start, bytes] = pages_of(block);
  madvise(pointer_to<void>(start), bytes, MADV_DONTNEED);
  // A new mapping merges with its neighbours, where one that was written might not.
  syscall(SYS_mmap, start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

void unmap_guarded(const Block& block) {
  const auto [start, bytes] = pages_of(block);
  munmap(pointer_to<void>(start - page_size), bytes + 2 * page_size);
}

}  // namespace mpiwhy::heap
