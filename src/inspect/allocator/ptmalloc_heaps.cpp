#include "inspect/allocator/ptmalloc_heaps.h"

#include <array>

#include "base/containers.h"
#include "inspect/allocator/ptmalloc_free_lists.h"

namespace mpiwhy {
namespace {

// A thread's heap is aligned to its greatest size: glibc's, MVAPICH2's, and plain ptmalloc2's.
constexpr std::array<std::uint64_t, 3> kHeapAlignments = {64U << 20U, 4U << 20U, 1U << 20U};
constexpr std::uint64_t kMaxPaddingLength = 128;
constexpr std::uint64_t kMaxPagesSearched = 1U << 18U;
constexpr std::size_t kMaxHeapsPerArena = 64;
constexpr int kMaxLinks = 1 << 20;

struct HeapInfo {
  Address arena, previous;
  std::uint64_t size, unused;
};

// What precedes the first chunk is sizes and pointers, and none of those is odd.
Address first_chunk(Memory& memory, Address after) {
  const Address start = after.align_up(kChunkHeader);
  for (Address at = start; at < start + kMaxPaddingLength; at += kChunkHeader) {
    const std::uint64_t field = memory.word(at + kWordSize).value_or(0);
    if ((field & kPreviousInUse) != 0 && chunk_size(field) >= kMinChunkSize) return at;
  }
  return start;
}

}  // namespace

PtmallocHeaps::PtmallocHeaps(Process& process, std::vector<Ptmalloc> allocators)
    : process_(process), memory_(process.memory()), allocators_(std::move(allocators)) {
  for (const Ptmalloc& allocator : allocators_) {
    for (const Arena& arena : allocator.arenas) tops_.push_back(arena.top);
  }
}

const Ptmalloc* PtmallocHeaps::allocator_in(ModuleIndex module) const {
  return find_first(allocators_, [&](const Ptmalloc& each) { return each.module == module; });
}

std::optional<Pointer> PtmallocHeaps::in_arena(Address address) {
  if (allocators_.empty()) return std::nullopt;
  auto run = in_thread_heap(address);
  if (!run) run = in_main_heap(address);
  if (!run) run = in_detached_run(address);
  if (!run) return std::nullopt;
  return describe(address, *run);
}

std::optional<HeapDamage> PtmallocHeaps::find_damage(ModuleIndex module) {
  const Ptmalloc* allocator = allocator_in(module);
  if (allocator == nullptr) return std::nullopt;
  for (const Arena& arena : allocator->arenas) {
    for (const Walk& walk : walk_arena(*allocator, arena)) {
      if (walk.damage) return walk.damage;
    }
  }
  return std::nullopt;
}

HeapCheck PtmallocHeaps::check(std::optional<Address> fault) {
  HeapCheck check{true};
  for (const Ptmalloc& allocator : allocators_) {
    bool is_intact = true;
    for (const Arena& arena : allocator.arenas) {
      // A thread that holds the arena's lock may be halfway through changing a header.
      const bool is_locked = memory_.read<std::uint32_t>(arena.extent.start) != 0U;
      for (const Walk& walk : walk_arena(allocator, arena)) {
        is_intact = is_intact && walk.is_complete();
        if (!check.damage && !is_locked) check.damage = walk.damage;
        if (!check.freed_twice) check.freed_twice = walk.freed_twice;
      }
    }
    check.in_use.push_back(allocator.module);
    if (is_intact) check.intact.push_back(allocator.module);
    if (!check.freed_twice) check.freed_twice = find_block_freed_twice(process_, allocator);
    // Only a heap that has its first chunk where it was reckoned to start is one run of memory.
    const auto& heap = allocator.main_heap;
    if (fault && heap && heap->contains(*fault) && memory_.mapping_at(*fault) == nullptr &&
        has_chunk_header(memory_, heap->start.align_up(kChunkHeader) + kChunkHeader))
      check.fault_is_in_hole = true;
    if (fault && process_.state().is_forked && process_.could_be_mapped(*fault) &&
        memory_.mapping_at(*fault) == nullptr) {
      std::uint64_t found = 0;
      visit_mapped_chunks(allocator, [&](const Chunk& each) { found += each.size; });
      if (found < allocator.mapped_bytes) check.fault_is_in_hole = true;
    }
  }
  return check;
}

bool PtmallocHeaps::visit_chunks(const Ptmalloc& allocator, const ChunkVisitor& visit) {
  visit_ = visit;
  bool is_complete = true;
  for (const Arena& arena : allocator.arenas)
    is_complete = all_of(walk_arena(allocator, arena), &Walk::is_complete) && is_complete;
  visit_ = {};
  return is_complete;
}

// Such mappings merge with their neighbours, so any page may start one.
void PtmallocHeaps::visit_mapped_chunks(const Ptmalloc& allocator, const ChunkVisitor& visit) {
  constexpr std::uint64_t kMaxMisses = 1U << 15U;
  std::uint64_t found = 0;
  for (const Mapping& mapping : process_.state().mappings) {
    if (!mapping.writable || !mapping.path.empty() || any_of(tops_, [&](Address top) {
          return mapping.range.contains(top) && allocator.main_heap &&
                 allocator.main_heap->contains(top);
        }))
      continue;
    std::uint64_t misses = 0;
    for (Address at = mapping.range.start;
         at < mapping.range.end && misses < kMaxMisses && found < allocator.mapped_bytes;) {
      const auto chunk = mapped_chunk_at(memory_, at);
      if (!chunk) {
        at += memory_.page_size();
        ++misses;
        continue;
      }
      visit(*chunk);
      found += chunk->size;
      at = chunk->end();
    }
  }
}

// One walk for each of the arena's heaps. A heap that cannot be found gets a walk that has stopped.
std::vector<Walk> PtmallocHeaps::walk_arena(const Ptmalloc& allocator, const Arena& arena) {
  if (&arena == &allocator.arenas.front()) {
    // Until the arena has memory, its top is null or poses as a chunk inside the arena.
    if (arena.top.is_null() || process_.module_at(arena.top) != nullptr) return {};
    const auto run = in_main_heap(arena.top + kChunkHeader);
    return {run ? run->walk : Walk()};
  }
  std::vector<Walk> walks;
  for (Address last = arena.top + kChunkHeader; walks.size() < kMaxHeapsPerArena;) {
    const auto run = in_thread_heap(last);
    walks.push_back(run ? run->walk : Walk());
    if (!run || run->previous_heap.is_null()) return walks;
    const auto previous = memory_.read<HeapInfo>(run->previous_heap);
    last = run->previous_heap + (previous ? previous->size - 1 : 0);
  }
  walks.emplace_back();
  return walks;
}

std::optional<PtmallocHeaps::Run> PtmallocHeaps::in_thread_heap(Address address) {
  for (const std::uint64_t alignment : kHeapAlignments) {
    const Address base = address.align_down(alignment);
    const auto heap = memory_.read<HeapInfo>(base);
    if (!heap || address - base >= heap->size || heap->size > alignment) continue;
    for (const Ptmalloc& allocator : allocators_) {
      const Arena* arena = find_first(
          allocator.arenas, [&](const Arena& each) { return each.extent.start == heap->arena; });
      if (arena == nullptr || arena == &allocator.arenas.front()) continue;
      // An arena lies in its first heap, and ends with a bitmap and a few words after its bins.
      const Address headers_end =
          heap->previous.is_null() ? arena->extent.end + 2 * kChunkHeader : base + sizeof(HeapInfo);
      const Range chunks{first_chunk(memory_, headers_end), base + heap->size};
      return Run{&allocator, arena, walk_chunks(memory_, {chunks, tops_, address, true, visit_}),
                 Certainty::kProved, heap->previous};
    }
  }
  return std::nullopt;
}

// libc, MVAPICH2 and tcmalloc all use brk, and may take turns. So the area is walked run by run.
std::optional<PtmallocHeaps::Run> PtmallocHeaps::in_main_heap(Address address) {
  std::vector<const Ptmalloc*> claimants;
  Range area{address, address};
  for (const Ptmalloc& each : allocators_) {
    if (!each.main_heap || !each.main_heap->contains(address)) continue;
    // Without brk the runs are separate mappings, and the computed start means nothing.
    const Address start = each.main_heap->start.align_up(kChunkHeader);
    if (!has_chunk_header(memory_, start + kChunkHeader) &&
        memory_.mapping_at(start) != memory_.mapping_at(each.arenas.front().top)) {
      continue;
    }
    claimants.push_back(&each);
    area = {std::min(area.start, start), std::max(area.end, each.main_heap->end)};
  }
  if (claimants.empty()) return std::nullopt;

  const Ptmalloc* previous = nullptr;  // the owner of the run that ends where this one starts
  for (std::optional<Address> start = area.start; start;) {
    const auto* founder = find_first(allocators_, [&](const Ptmalloc& each) {
      return each.main_heap && each.main_heap->start.align_up(kChunkHeader) == start;
    });
    Run run{founder, nullptr,
            walk_chunks(memory_, {{*start, area.end}, tops_, address, founder != nullptr, visit_})};
    if (run.allocator == nullptr) run.allocator = owner_of(run.walk);
    if (run.allocator == nullptr) {
      // Two runs of one arena that touch would have been one.
      std::vector<const Ptmalloc*> others = claimants;
      if (others.size() > 1) std::erase(others, previous);
      if (others.size() == 1) run.allocator = others.front();
      run.certainty = Certainty::kLikely;
    }
    if (!run.walk.is_complete() || address < run.walk.reached) {
      // Past damage, or past the limit on chunks, the address may still lie in someone else's run.
      if (!run.walk.goal && claimants.size() > 1) run.certainty = Certainty::kPossible;
      if (run.allocator != nullptr) run.arena = &run.allocator->arenas.front();
      return run;
    }
    start = next_run(run.walk.reached, address);
    previous = start == run.walk.reached ? run.allocator : nullptr;
  }
  return std::nullopt;
}

// Where brk is not to be had, as under dlmopen, the main arena takes mappings wherever they come.
std::optional<PtmallocHeaps::Run> PtmallocHeaps::in_detached_run(Address address) {
  const Mapping* mapping = memory_.mapping_at(address);
  if (mapping == nullptr || !has_chunk_header(memory_, address)) return std::nullopt;
  const Walk walk =
      walk_chunks(memory_, {{address - kChunkHeader, mapping->range.end}, tops_, address});
  const Ptmalloc* owner = owner_of(walk);
  if (owner == nullptr) return std::nullopt;
  return Run{owner, &owner->arenas.front(), walk};
}

const Ptmalloc* PtmallocHeaps::owner_of(const Walk& walk) {
  if (walk.top) {
    return find_first(allocators_,
                      [&](const Ptmalloc& each) { return each.arenas.front().top == walk.top; });
  }
  if (walk.end != Walk::End::kFence || !walk.first_free) return nullptr;
  std::optional<Address> link = walk.first_free->start;
  for (int i = 0; link && i < kMaxLinks; ++i) {
    const auto* owner = find_first(allocators_, [&](const Ptmalloc& each) {
      return each.arenas.front().extent.contains(*link);
    });
    if (owner != nullptr) return owner;
    link = memory_.pointer(*link + kChunkHeader);
  }
  return nullptr;
}

// A run starts on a page with nothing before it, and leads to a top or a fence; or, after an
// overrun, to the very header that is in question.
std::optional<Address> PtmallocHeaps::next_run(Address from, Address limit) {
  const Mapping* mapping = memory_.mapping_at(limit);
  std::uint64_t pages = 0;
  for (Address at = from; mapping != nullptr && at <= limit && pages < kMaxPagesSearched;
       at += memory_.page_size(), ++pages) {
    if (memory_.word(at) != 0U || !has_chunk_header(memory_, at + kChunkHeader)) continue;
    if (at == from) return at;
    const Walk walk = walk_chunks(memory_, {{at, mapping->range.end}, tops_, limit});
    const bool leads_to_limit =
        walk.damage && walk.damage->block == limit && walk.damage->block_before;
    if (walk.top || walk.end == Walk::End::kFence || leads_to_limit) return at;
  }
  return std::nullopt;
}

std::optional<Pointer> PtmallocHeaps::in_own_mapping(Address address) {
  const Mapping* mapping = memory_.mapping_at(address);
  if (mapping == nullptr || allocators_.empty()) return std::nullopt;
  std::optional<Chunk> chunk = mapped_chunk_at(memory_, address - kChunkHeader);
  Address page = address.align_down(memory_.page_size());
  for (std::uint64_t i = 0; !chunk && i < kMaxPagesSearched && page >= mapping->range.start; ++i) {
    chunk = mapped_chunk_at(memory_, page);
    page = page - memory_.page_size();
  }
  if (!chunk || address >= chunk->end()) return std::nullopt;

  Pointer pointer{address, Pointer::Place::kHeap};
  pointer.where = "in its own mapping, from the heap";
  pointer.state = address == chunk->block() ? Pointer::State::kLive : Pointer::State::kInterior;
  pointer.block = Range{chunk->block(), chunk->end()};
  // The header does not name its allocator, but only some allocators have ever mapped that much.
  std::vector<ModuleIndex> owners;
  for (const Ptmalloc& each : allocators_) {
    if (allocators_.size() == 1 || each.most_mapped.value_or(UINT64_MAX) >= chunk->size) {
      owners.push_back(each.module);
    }
  }
  if (owners.size() == 1) pointer.owner = owners.front();
  if (allocators_.size() > 1) pointer.certainty = Certainty::kLikely;
  if (!pointer.owner)
    pointer.how = "several copies of ptmalloc are loaded, and any could have mapped it";
  return pointer;
}

Pointer PtmallocHeaps::describe(Address address, const Run& run) {
  Pointer pointer{address, Pointer::Place::kHeap, std::nullopt, run.certainty};
  pointer.damage = run.walk.damage;
  const bool is_main = run.allocator == nullptr || run.arena == &run.allocator->arenas.front();
  pointer.where = is_main ? "in the main arena" : "in a thread's arena";
  if (run.allocator != nullptr) {
    pointer.owner = run.allocator->module;
  } else {
    pointer.how = "several copies of ptmalloc share this area, and nothing ties this part to one";
  }
  if (!run.walk.goal) {
    if (is_marked_free(memory_, address)) {
      pointer.state = Pointer::State::kFreed;
      pointer.state_detail = "the header of the next block marks it as free";
    }
    return pointer;
  }

  const Chunk& chunk = *run.walk.goal;
  const bool is_start = address == chunk.block();
  // A header that damage follows may itself be the damaged one.
  if (!is_start && pointer.damage && pointer.damage->block == chunk.end() + kChunkHeader)
    return pointer;
  if (chunk.is_free && (is_start || has_chunk_header(memory_, address))) {
    pointer.state = Pointer::State::kFreed;
    pointer.state_detail = is_start && run.walk.top != chunk.start
                               ? "the header of the next block marks it as free"
                               : "it has been merged into the free space around it";
    return pointer;
  }
  pointer.block = chunk.usable();
  if (!is_start) {
    pointer.state = Pointer::State::kInterior;
    if (chunk.is_free) pointer.state_detail = "that block is free";
  } else if (auto list = find_in_free_lists(process_, run.arena, chunk)) {
    pointer.state = Pointer::State::kFreed;
    pointer.state_detail = std::move(*list);
  } else {
    pointer.state = Pointer::State::kLive;
  }
  return pointer;
}

}  // namespace mpiwhy
