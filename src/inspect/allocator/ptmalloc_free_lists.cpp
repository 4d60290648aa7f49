#include "inspect/allocator/ptmalloc_free_lists.h"

#include <array>

#include "inspect/thread_storage.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kTcacheBins = 64;
constexpr std::uint64_t kLargestFastChunk = 176;
constexpr std::uint64_t kFastBins = 11;
constexpr int kLongestList = 1 << 20;
constexpr std::uint64_t kMostTlsSearched = 1U << 20U;

// tcache_perthread_struct is a count for each bin, then each bin's first block. The counts grew
// from one byte to two in glibc 2.30.
constexpr std::array<std::uint64_t, 2> kCountSizes = {2, 1};

// `link_offset` is where an element keeps its link. Since glibc 2.32 a link is stored xor-ed with
// its own address's page number.
bool list_holds(Memory& memory, Address head, std::uint64_t link_offset, Address wanted) {
  for (const bool masked : {true, false}) {
    std::optional<Address> element = memory.pointer(head);
    for (int i = 0; element && !element->is_null() && i < kLongestList; ++i) {
      if (*element == wanted) return true;
      const Address link = *element + link_offset;
      const auto stored = memory.word(link);
      if (!stored) break;
      element = Address(*stored ^ (masked ? link.value() / kPageSize : 0));
    }
  }
  return false;
}

// A thread's TLS points at its tcache, which is known by its size.
bool tcache_holds(Process& process, Address thread_pointer, const Chunk& chunk) {
  const std::uint64_t bin = (chunk.size - kSmallestChunk) / kChunkHeader;
  if (bin >= kTcacheBins) return false;
  Memory& memory = process.memory();
  Range tls = static_tls_of(process, thread_pointer);
  tls.start = tls.end - std::min(tls.size(), kMostTlsSearched);
  bool found = false;
  memory.scan(tls, [&](Address /*where*/, std::uint64_t value) {
    const Address tcache(value);
    if (tcache.is_null() || !tcache.is_aligned(kChunkHeader)) return true;
    const std::uint64_t size = chunk_size(memory.word(tcache - kWordSize).value_or(0));
    for (const std::uint64_t count_size : kCountSizes) {
      if (size != kChunkHeader + kTcacheBins * (count_size + kWordSize)) continue;
      found =
          list_holds(memory, tcache + kTcacheBins * count_size + bin * kWordSize, 0, chunk.block());
    }
    return !found;
  });
  return found;
}

}  // namespace

std::optional<std::string> find_in_free_lists(Process& process, const Arena* arena,
                                              const Chunk& chunk) {
  for (const ThreadState& thread : process.state().threads) {
    if (thread.thread_pointer && tcache_holds(process, *thread.thread_pointer, chunk)) {
      return fmt::format("it is on the list of freed blocks (tcache) of thread {}", thread.tid);
    }
  }
  for (std::uint64_t i = 1; arena != nullptr && chunk.size <= kLargestFastChunk && i <= kFastBins;
       ++i) {
    if (list_holds(process.memory(), arena->top_field - i * kWordSize, kChunkHeader, chunk.start)) {
      return "it is on one of the arena's lists of freed blocks (a fast bin)";
    }
  }
  return std::nullopt;
}

}  // namespace mpiwhy
