#include "inspect/allocator/ptmalloc_free_lists.h"

#include <array>
#include <bit>
#include <map>
#include <unordered_set>

#include "base/containers.h"
#include "inspect/loader/thread_storage.h"

namespace mpiwhy {
namespace {

constexpr unsigned kSafeLinkingShift = 12;      // in glibc's PROTECT_PTR, whatever the page size
constexpr std::uint64_t kSmallTcacheBins = 64;  // each for one size
constexpr std::uint64_t kMaxFastChunkSize = 176;
constexpr std::uint64_t kFastBins = 11;
constexpr std::size_t kMaxListLength = 1U << 20U;
constexpr std::uint64_t kMaxTlsSearched = 1U << 20U;

// tcache_perthread_struct is a count for each bin, then each bin's first block. The size of its own
// chunk tells which of these it is.
struct TcacheLayout {
  std::uint64_t bins;
  std::uint64_t count_size;

  std::uint64_t chunk_size() const {
    return Address(bins * (count_size + kWordSize) + kWordSize).align_up(kChunkHeader).value();
  }
};
constexpr auto kTcacheLayouts = std::to_array<TcacheLayout>({
    {kSmallTcacheBins, 1},       // from glibc 2.26
    {kSmallTcacheBins, 2},       // from 2.30
    {kSmallTcacheBins + 12, 2},  // from 2.42, with a bin for each doubling of the size
});

// The number of bins, by the address of the first one's head.
using Tcaches = std::map<Address, std::uint64_t>;

std::uint64_t tcache_bin_of(std::uint64_t size) {
  constexpr std::uint64_t kLargestSmall = kMinChunkSize + (kSmallTcacheBins - 1) * kChunkHeader;
  return size <= kLargestSmall
             ? (size - kMinChunkSize) / kChunkHeader
             : kSmallTcacheBins + std::bit_width(size) - std::bit_width(kLargestSmall);
}

// They lie between the arena's lock and its top, the largest last. glibc 2.43 has none.
std::vector<Address> fast_bin_heads(const Arena& arena) {
  std::vector<Address> heads;
  for (Address head = arena.top_field - kWordSize;
       head > arena.extent.start && heads.size() < kFastBins; head = head - kWordSize)
    heads.push_back(head);
  return heads;
}

// 0 if its header cannot be read.
std::uint64_t size_of_block(Memory& memory, Address block) {
  return chunk_size(memory.word(block - kWordSize).value_or(0));
}

// The blocks on a list, up to the first that repeats. `link_offset` is where an element keeps its
// link. Since glibc 2.32 a link is stored xor-ed with its own address's page number.
std::vector<Address> read_list(Memory& memory, Address head, std::uint64_t link_offset) {
  std::vector<Address> longest;
  for (const bool masked : {true, false}) {
    std::vector<Address> blocks;
    std::unordered_set<std::uint64_t> seen;
    std::optional<Address> element = memory.pointer(head);
    while (element && !element->is_null() && blocks.size() < kMaxListLength) {
      const Address link = *element + link_offset;
      const auto stored = memory.word(link);
      if (!stored) break;
      blocks.push_back(link);
      if (!seen.insert(link.value()).second) break;
      element = Address(*stored ^ (masked ? link.value() >> kSafeLinkingShift : 0));
    }
    if (blocks.size() > longest.size()) longest = std::move(blocks);
  }
  return longest;
}

// A thread's TLS points at its tcache, which is known by its size.
Tcaches find_tcaches(Process& process, const ThreadState& thread) {
  Tcaches heads;
  if (!thread.thread_pointer) return heads;
  Memory& memory = process.memory();
  const std::uint64_t searched = std::min(static_tls_size(process), kMaxTlsSearched);
  const Range tls = process.architecture().tls.static_tls(*thread.thread_pointer, searched);
  memory.scan(tls, [&](Address /*where*/, std::uint64_t value) {
    const Address tcache(value);
    if (tcache.is_null() || !tcache.is_aligned(kChunkHeader)) return true;
    const std::uint64_t size = size_of_block(memory, tcache);
    for (const TcacheLayout& layout : kTcacheLayouts) {
      if (size == layout.chunk_size())
        heads[tcache + layout.bins * layout.count_size] = layout.bins;
    }
    return true;
  });
  return heads;
}

Tcaches find_all_tcaches(Process& process) {
  Tcaches tcaches;
  for (const ThreadState& thread : process.state().threads)
    tcaches.merge(find_tcaches(process, thread));
  return tcaches;
}

// The largest, for a bin of several sizes.
std::uint64_t size_in_tcache_bin(std::uint64_t bin) {
  constexpr std::uint64_t kFirstLargeLimit = 2048;
  return bin < kSmallTcacheBins ? kMinChunkSize + bin * kChunkHeader
                                : (kFirstLargeLimit << (bin - kSmallTcacheBins)) - kChunkHeader;
}

// A fast bin is for one size, like a tcache's bin for that size.
bool are_for_one_bin(std::uint64_t size, std::uint64_t other) {
  return size >= kMinChunkSize && size % kChunkHeader == 0 &&
         tcache_bin_of(size) == tcache_bin_of(other);
}

FreeList checked_list(Memory& memory, Address head, std::uint64_t link_offset, FreeList list) {
  list.blocks = read_list(memory, head, link_offset);
  const auto first_bad = std::find_if(list.blocks.begin(), list.blocks.end(), [&](Address block) {
    return !block.is_aligned(kChunkHeader) ||
           !are_for_one_bin(size_of_block(memory, block), list.chunk_size);
  });
  list.is_broken = first_bad != list.blocks.end();
  list.blocks.erase(first_bad, list.blocks.end());
  if (list.blocks.empty()) {
    list.is_broken = memory.word(head) != 0U;
    return list;
  }
  const Address last = list.blocks.back();
  const std::uint64_t link = memory.word(last).value_or(0);
  const bool repeats = std::count(list.blocks.begin(), list.blocks.end(), last) > 1;
  list.is_broken =
      list.is_broken || (!repeats && link != 0 && link != last.value() >> kSafeLinkingShift);
  return list;
}

}  // namespace

std::vector<FreeList> read_free_lists(Process& process, const Ptmalloc& allocator) {
  Memory& memory = process.memory();
  std::vector<FreeList> lists;
  for (const auto& [heads, bins] : find_all_tcaches(process)) {
    std::vector<FreeList> own;
    own.reserve(bins);
    for (std::uint64_t bin = 0; bin < bins; ++bin)
      own.push_back(
          checked_list(memory, heads + bin * kWordSize, 0, {size_in_tcache_bin(bin), true}));
    // The program may keep a block of a tcache's size in a thread-local variable too.
    if (std::count_if(own.begin(), own.end(), std::mem_fn(&FreeList::is_broken)) <= 2)
      append(lists, std::move(own));
  }
  for (const Arena& arena : allocator.arenas) {
    std::uint64_t size = kMaxFastChunkSize;
    for (const Address head : fast_bin_heads(arena)) {
      if (arena.top.is_null() || size < kMinChunkSize) break;
      lists.push_back(checked_list(memory, head, kChunkHeader, {size}));
      size -= kChunkHeader;
    }
  }
  return lists;
}

std::optional<std::string> find_in_free_lists(Process& process, const Arena* arena,
                                              const Chunk& chunk) {
  Memory& memory = process.memory();
  const std::uint64_t bin = tcache_bin_of(chunk.size);
  for (const ThreadState& thread : process.state().threads) {
    for (const auto& [heads, bins] : find_tcaches(process, thread)) {
      if (bin < bins && contains(read_list(memory, heads + bin * kWordSize, 0), chunk.block()))
        return fmt::format("it is on the list of freed blocks (tcache) of thread {}", thread.tid);
    }
  }
  if (arena == nullptr || chunk.size > kMaxFastChunkSize) return std::nullopt;
  for (const Address head : fast_bin_heads(*arena)) {
    if (contains(read_list(memory, head, kChunkHeader), chunk.block()))
      return "it is on one of the arena's lists of freed blocks (a fast bin)";
  }
  return std::nullopt;
}

std::optional<Address> find_block_freed_twice(Process& process, const Ptmalloc& allocator) {
  Memory& memory = process.memory();
  std::unordered_set<std::uint64_t> seen;
  std::optional<Address> found;
  const auto check = [&](const std::vector<Address>& blocks) {
    for (const Address block : blocks) {
      // A size that is not the list's means a broken link.
      if (found || !has_chunk_header(memory, block) ||
          !are_for_one_bin(size_of_block(memory, block), size_of_block(memory, blocks.front())))
        return;
      // These lists leave a block marked as in use, so one that is marked free is in a bin too.
      if (!seen.insert(block.value()).second || is_marked_free(memory, block)) found = block;
    }
  };
  for (const auto& [heads, bins] : find_all_tcaches(process)) {
    for (std::uint64_t bin = 0; bin < bins; ++bin) {
      const auto blocks = read_list(memory, heads + bin * kWordSize, 0);
      // The program may keep a block of a tcache's size in a thread-local variable too.
      if (!blocks.empty() &&
          are_for_one_bin(size_of_block(memory, blocks.front()), size_in_tcache_bin(bin)))
        check(blocks);
    }
  }
  for (const Arena& arena : allocator.arenas) {
    for (const Address head : fast_bin_heads(arena)) check(read_list(memory, head, kChunkHeader));
  }
  return found;
}

}  // namespace mpiwhy
