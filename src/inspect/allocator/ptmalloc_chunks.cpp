#include "inspect/allocator/ptmalloc_chunks.h"

#include <set>

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxChunks = 8'000'000;
constexpr int kChunksCheckedPastGoal = 2;

struct Header {
  std::uint64_t previous_size, field;
};

bool is_possible(std::uint64_t field, std::uint64_t room) {
  const std::uint64_t size = chunk_size(field);
  return size >= kMinChunkSize && size % kChunkHeader == 0 && size <= room &&
         (field & kIsMapped) == 0;
}

// Two or three bare headers close a run, at the end of a page.
bool is_fence(const Memory& memory, Address at, std::uint64_t field) {
  return chunk_size(field) <= kChunkHeader &&
         (at + 1).align_up(memory.page_size()) - at <= 3 * kChunkHeader && field != 0;
}

// A chunk that is freed again after it was merged writes its old size at its end, and its old
// header is still there. No overrun leaves that pair.
std::optional<Address> free_block_inside(Memory& memory, const Chunk& merged, std::uint64_t size) {
  const Address block = merged.end() - size + kChunkHeader;
  if (size >= merged.size || !is_marked_free(memory, block) ||
      chunk_size(*memory.word(block - kWordSize)) != size) {
    return std::nullopt;
  }
  return block;
}

}  // namespace

Walk walk_chunks(Memory& memory, const WalkRequest& request) {
  const std::set<Address> tops(request.tops.begin(), request.tops.end());
  Walk walk;
  std::optional<Chunk> before;
  int past_goal = 0;
  Address at = request.range.start;
  for (std::size_t count = 0; count < kMaxChunks; ++count) {
    walk.reached = at;
    const auto header = at < request.range.end ? memory.read<Header>(at) : std::nullopt;
    if (!header) break;
    const bool is_top = tops.contains(at);
    const bool at_fence = !is_top && is_fence(memory, at, header->field);
    const Chunk chunk{at, chunk_size(header->field), is_top};
    const bool before_is_free = before && (header->field & kPreviousInUse) == 0;
    const bool sound = (at_fence || is_possible(header->field, request.range.end - at)) &&
                       (!is_top || chunk.end().is_aligned(memory.page_size())) &&
                       (!before_is_free || header->previous_size == before->size);
    if (!sound) {
      walk.end = Walk::End::kDamage;
      walk.damage = {chunk.block(), header->field,
                     before ? std::optional(before->usable()) : std::nullopt};
      if (is_top) walk.top = at;
      if (before_is_free && is_possible(header->field, request.range.end - at))
        walk.freed_twice = free_block_inside(memory, *before, header->previous_size);
      break;
    }
    if (before && request.visit) request.visit({before->start, before->size, before_is_free});
    if (before_is_free) {
      if (walk.goal && walk.goal->start == before->start) walk.goal->is_free = true;
      if (!walk.first_free) walk.first_free = before;
    }
    if (at_fence) {
      walk.end = Walk::End::kFence;
      walk.reached = (at + 1).align_up(memory.page_size());
      break;
    }
    // The word that a chunk borrows from the next one's header counts as its own.
    if (Range{at + kWordSize, chunk.end() + kWordSize}.contains(request.goal)) walk.goal = chunk;
    if (is_top) {
      walk.end = Walk::End::kTop;
      walk.top = at;
      walk.reached = chunk.end();
      break;
    }
    if (walk.goal && request.stop_after_goal && past_goal++ == kChunksCheckedPastGoal) break;
    before = chunk;
    at = chunk.end();
  }
  return walk;
}

// The first word is the padding before an aligned block, and zero for any other. From glibc 2.43
// its lowest bit marks huge pages, and the size leaves out a header's worth at the end of the
// mapping.
std::optional<Chunk> mapped_chunk_at(Memory& memory, Address start) {
  const Mapping* mapping = memory.mapping_at(start);
  const auto header = memory.read<Header>(start);
  if (!header || (header->field & 7U) != kIsMapped) return std::nullopt;
  Chunk chunk{start, chunk_size(header->field)};
  if (chunk.size != 0 && !chunk.end().is_aligned(memory.page_size())) chunk.size += kChunkHeader;
  if (chunk.size == 0 || chunk.size > mapping->range.end - start ||
      !chunk.end().is_aligned(memory.page_size()) ||
      !(start - (header->previous_size & ~std::uint64_t{1})).is_aligned(memory.page_size()))
    return std::nullopt;
  return chunk;
}

bool is_marked_free(Memory& memory, Address block) {
  if (!has_chunk_header(memory, block)) return false;
  const std::uint64_t size = chunk_size(*memory.word(block - kWordSize));
  const auto next = memory.read<Header>(block - kChunkHeader + size);
  return next && next->previous_size == size && (next->field & kPreviousInUse) == 0 &&
         has_chunk_header(memory, block + size);
}

bool has_chunk_header(Memory& memory, Address block) {
  const Mapping* mapping = memory.mapping_at(block);
  const auto field = memory.word(block - kWordSize);
  return block.is_aligned(kChunkHeader) && mapping != nullptr && field &&
         is_possible(*field, mapping->range.end - block + kChunkHeader);
}

}  // namespace mpiwhy
