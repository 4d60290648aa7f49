#include "inspect/heap/misuse_traces.h"

#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/heap/data_look.h"
#include "known/addresses.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxFieldOffset = 4096;
constexpr std::uint64_t kMaxSpill = 1U << 16U;

class TraceReader {
 public:
  using Kind = MemoryMisuse::Kind;
  using Link = MemoryMisuse::Link;

  TraceReader(StorageFinder& finder, const Crash& crash, const BadPointer& pointer)
      : finder_(finder), memory_(finder.memory), crash_(crash), pointer_(pointer) {}

  std::optional<MemoryMisuse> read() {
    if (crash_.heaps.fault_is_in_hole || crash_.misaligned) return std::nullopt;
    if (const auto& call = crash_.allocator_call) {
      if (crash_.heaps.is_damaged() || call->damage) return std::nullopt;
      if (call->pointer && call->pointer->place == Pointer::Place::kUnmapped)
        return link_used_as_pointer(call->pointer->address);
      const bool is_sound = !call->pointer || (call->pointer->owner == call->heap &&
                                               call->pointer->state == Pointer::State::kLive);
      return is_sound && contains(crash_.heaps.intact, call->heap) ? overwritten_link()
                                                                   : std::nullopt;
    }
    if (!crash_.address || crash_.raised_by_itself) return unlinked_overrun();
    for (const auto rule : {&TraceReader::spilled_pointer, &TraceReader::run_off_mapping,
                            &TraceReader::pointer_from_freed_block, &TraceReader::unmapped_block,
                            &TraceReader::spilled_variable}) {
      if (auto misuse = (this->*rule)()) return misuse;
    }
    return unlinked_overrun();
  }

 private:
  MemoryMisuse of_block(Kind kind, Link link, Storage storage, std::string note) {
    MemoryMisuse misuse{kind, link, Certainty::kLikely, std::move(storage)};
    if (!misuse.storage.range.start.is_null())
      misuse.storage.holders = finder_.holders_of(misuse.storage.range);
    if (!note.empty()) misuse.notes = {std::move(note)};
    return misuse;
  }

  bool may_have_led_to(Address address, std::uint64_t value) const {
    return value >= kNullPage && address - Address(value) < kMaxFieldOffset;
  }

  std::optional<MemoryMisuse> unlinked_overrun() {
    const auto& damage = crash_.heaps.damage;
    if (!damage || !damage->block_before || crash_.heaps.freed_twice) return std::nullopt;
    // A null pointer is too common a mistake to be put down to this without a link.
    const bool is_null =
        crash_.address &&
        (crash_.address->is_null() || (crash_.base_pointer && crash_.base_pointer->value == 0));
    const bool fits = crash_.address && !crash_.raised_by_itself && !is_null;
    MemoryMisuse misuse{Kind::kOverrun,
                        fits ? Link::kInferred : Link::kNone,
                        Certainty::kLikely,
                        {Storage::Kind::kBlock, *damage->block_before},
                        Access::kWrite};
    misuse.storage.holders = damage->holders;
    misuse.contents = damage->contents;
    misuse.notes = {fmt::format(
        "the header of the next block, at {}, is overwritten{}", damage->block,
        damage->continues_block ? ", with data like that at the end of this one"
                                : "; a write below the start of that one would look the same")};
    return misuse;
  }

  std::optional<MemoryMisuse> spilled_pointer() {
    auto misuse = unlinked_overrun();
    if (!misuse) return std::nullopt;
    const Address start = misuse->storage.range.end;
    const Range spill{start, start + kMaxSpill};
    const LoadedWord* load = find_first(
        pointer_.loads, [&](const LoadedWord& each) { return spill.contains(each.where); });
    std::optional<Address> where;
    // That far on, only a word that looks like the overrun's own has been reached by it.
    if (load != nullptr && look_at(memory_, {load->where, load->where + kWordSize}).kind ==
                               look_at(memory_, {start, start + kWordSize}).kind)
      where = load->where;
    memory_.scan(spill, [&](Address at, std::uint64_t value) {
      if (!where && may_have_led_to(*crash_.address, value)) where = at;
      return !where;
    });
    const Mapping* heap = memory_.mapping_at(start);
    if (heap != nullptr && *crash_.address - heap->range.end < kPageSize &&
        crash_.access == Access::kWrite) {
      misuse->is_caught_in_act = true;
      misuse->touched = {*crash_.address, *crash_.address + 1};
    } else if (where) {
      misuse->notes.push_back(fmt::format("the bad pointer is the word {} past its end",
                                          size_in_words(*where - start)));
    } else {
      return std::nullopt;
    }
    misuse->link = Link::kFault;
    return misuse;
  }

  // The bad pointer is a variable's, and looks like the data that fills the array before it.
  std::optional<MemoryMisuse> spilled_variable() {
    constexpr std::uint64_t kMaxPadding = 64;
    for (const LoadedWord& load : pointer_.loads) {
      const auto variable = finder_.static_at(load.where);
      const DataLook look = look_at(memory_, {load.where, load.where + kWordSize});
      if (!variable || look.kind <= DataLook::Kind::kZeros ||
          look.kind == DataLook::Kind::kPointers)
        continue;
      std::optional<Storage> array;
      for (std::uint64_t gap = 1; !array && gap <= kMaxPadding; ++gap)
        array = finder_.static_at(variable->range.start - gap);
      if (!array || array->range.size() < 2 * kWordSize ||
          look_at(memory_, {array->range.end - kWordSize, array->range.end}).kind != look.kind)
        continue;
      MemoryMisuse misuse{Kind::kOverrun, Link::kFault, Certainty::kLikely, *array, Access::kWrite};
      misuse.contents = look.text;
      misuse.notes = {fmt::format(
          "the bad pointer is in '{}', the next variable, and the array ends with such data",
          variable->name)};
      return misuse;
    }
    return std::nullopt;
  }

  // A loop that leaves a block faults at the first page that it may not touch.
  std::optional<MemoryMisuse> run_off_mapping() {
    const Address address = *crash_.address;
    const Address page = address.align_down(memory_.page_size());
    const Mapping* below = memory_.mapping_at(page - 1);
    if (below == nullptr || !below->writable || below->range.end != page ||
        crash_.access == Access::kExecute || crash_.signal != SIGSEGV)
      return std::nullopt;
    std::optional<Storage> block;
    if (pointer_.indexed) block = finder_.block_at(*pointer_.indexed);
    for (const Address each : pointer_.nearby) {
      // Of the large blocks that the frames point to, the overrun has started in the last.
      const auto chunk = below->range.contains(each) && !pointer_.indexed
                             ? mapped_chunk_at(memory_, each - kChunkHeader)
                             : std::nullopt;
      if (chunk && (!block || block->range.start < each))
        block = Storage{Storage::Kind::kBlock, {each, chunk->end()}};
    }
    if (!block || block->is_freed || !below->range.contains(block->range.start))
      return std::nullopt;
    MemoryMisuse misuse = of_block(Kind::kOverrun, Link::kFault, *block, "");
    if (!pointer_.indexed && block->range.end != page) misuse.certainty = Certainty::kPossible;
    misuse.access = crash_.access;
    misuse.touched = {address, address + 1};
    misuse.is_caught_in_act = true;
    return misuse;
  }

  std::optional<MemoryMisuse> pointer_from_freed_block() {
    for (const LoadedWord& load : pointer_.loads) {
      auto block = finder_.block_at(load.where);
      if (!block) block = finder_.block_at(load.object);
      if (!block || !block->is_freed) continue;
      MemoryMisuse misuse = of_block(Kind::kThroughFreed, Link::kFault, *block,
                                     fmt::format("the bad pointer came from {}", load.where));
      // An index that is out of bounds may also lead into free memory.
      if (!has_chunk_header(memory_, load.object) && misuse.storage.holders.empty())
        misuse.certainty = Certainty::kPossible;
      misuse.is_caught_in_act = true;
      return misuse;
    }
    return link_used_as_pointer(*crash_.address);
  }

  // The first words of a small freed block are scrambled, so they are found nowhere else.
  std::optional<MemoryMisuse> link_used_as_pointer(Address used) {
    std::vector<const Chunk*> matches;
    for (const FreeList& list : finder_.free_lists()) {
      for (const Address block : list.blocks) {
        for (const Address word : {block, block + kWordSize}) {
          const std::uint64_t value = memory_.word(word).value_or(0);
          const bool is_link =
              (word == block || list.is_tcache) && memory_.mapping_at(Address(value)) == nullptr;
          if (is_link && may_have_led_to(used, value) && finder_.chunk_at(block) != nullptr)
            add_once(matches, finder_.chunk_at(block));
        }
      }
    }
    if (matches.empty()) return std::nullopt;
    if (matches.size() > 1) {
      std::erase_if(matches, [&](const Chunk* chunk) {
        return !any_of(pointer_.nearby,
                       [&](Address each) { return chunk->usable().contains(each); });
      });
    }
    MemoryMisuse misuse =
        of_block(Kind::kThroughFreed, Link::kFault,
                 {Storage::Kind::kBlock, matches.size() == 1 ? matches.front()->usable() : Range(),
                  false, true},
                 "the bad pointer is a word that glibc writes into a small block when it is freed");
    misuse.is_caught_in_act = true;
    return misuse;
  }

  std::optional<MemoryMisuse> unmapped_block() {
    const Address address = *crash_.address;
    const Mapping* mapping = memory_.mapping_at(address);
    // A loop that leaves its block faults on the first page after a mapping.
    const Mapping* below = memory_.mapping_at(address.align_down(memory_.page_size()) - 1);
    const bool may_have_run_off = below != nullptr && below->writable;
    if (crash_.access == Access::kExecute || mapping != nullptr) return std::nullopt;
    const Pointer place = finder_.ownership.locate(address);
    std::optional<Address> start;
    for (const Address each : pointer_.nearby) {
      // A register may hold the sum of the pointer and an offset.
      if (each == address && crash_.base_pointer && Address(crash_.base_pointer->value) < address)
        continue;
      const auto is_between = [&](const Mapping& other) {
        return other.range.end > each && other.range.start < address;
      };
      const bool was_block = place.state == Pointer::State::kFreed
                                 ? !may_have_run_off && each.is_aligned(kChunkHeader) &&
                                       address - each < kMaxFieldOffset
                                 : finder_.is_unmapped_block(each) && address - each <= UINT32_MAX;
      if (was_block && !any_of(finder_.process.state().mappings, is_between) && start < each)
        start = each;
    }
    if (!start) return std::nullopt;
    MemoryMisuse misuse = of_block(
        Kind::kTouchedFreed, Link::kFault, {Storage::Kind::kBlock, {*start, *start}, false, true},
        place.state == Pointer::State::kFreed
            ? place.state_detail
            : "a large block starts 16 bytes into a page, as this did, and free unmaps it");
    misuse.access = crash_.access;
    misuse.touched = {address, address + 1};
    misuse.is_caught_in_act = true;
    return misuse;
  }

  MemoryMisuse written_link(Range block, std::string note) {
    MemoryMisuse misuse = of_block(Kind::kTouchedFreed, Link::kInferred,
                                   {Storage::Kind::kBlock, block, false, true}, std::move(note));
    misuse.access = Access::kWrite;
    if (!block.start.is_null())
      misuse.contents = look_at(memory_, {block.start, block.start + kWordSize}).text;
    return misuse;
  }

  // With every header intact, no overrun can have reached the links of a freed block.
  std::optional<MemoryMisuse> overwritten_link() {
    constexpr const char* kNote =
        "its first bytes, where glibc links its free blocks, are overwritten, while all headers "
        "are intact";
    std::vector<Address> listed;
    for (const FreeList& list : finder_.free_lists()) {
      append(listed, list.blocks);
      const Chunk* last = list.blocks.empty() ? nullptr : finder_.chunk_at(list.blocks.back());
      if (list.is_broken && last != nullptr) {
        // A fast bin takes a block twice, and then hands it out while it is still listed.
        return list.is_tcache ? std::optional(written_link(last->usable(), kNote)) : std::nullopt;
      }
      if (!list.is_broken || !list.is_tcache) continue;
      return written_link(
          {}, fmt::format("glibc's list of freed blocks of up to {} has an overwritten link, while "
                          "all headers are intact; the block that held it is in use again",
                          size_in_words(list.chunk_size - kWordSize)));
    }
    std::sort(listed.begin(), listed.end());
    // One overwritten link also makes its neighbour's seem wrong, so the worst chunk is taken.
    const Chunk* worst = nullptr;
    int most = 0;
    for (const Chunk& chunk : finder_.chunks()) {
      if (!chunk.is_free || std::binary_search(listed.begin(), listed.end(), chunk.block()))
        continue;
      const int faults = faults_of_link(chunk, 0) + faults_of_link(chunk, kWordSize);
      if (faults > std::exchange(most, std::max(most, faults))) worst = &chunk;
    }
    return worst != nullptr ? std::optional(written_link(worst->usable(), kNote)) : std::nullopt;
  }

  // 1 if the chunk that it leads to does not link back; 2 if it leads to no chunk at all.
  int faults_of_link(const Chunk& chunk, std::uint64_t offset) {
    const Address link = memory_.pointer(chunk.block() + offset).value_or(Address());
    if (memory_.pointer(link + kChunkHeader + (kWordSize - offset)) == chunk.start) return 0;
    return has_chunk_header(memory_, link + kChunkHeader) ? 1 : 2;
  }

  StorageFinder& finder_;
  Memory& memory_;
  const Crash& crash_;
  const BadPointer& pointer_;
};

}  // namespace

std::optional<HeapDamage> damage_of_large_block(StorageFinder& finder, const Pointer& pointer) {
  const Address header = pointer.address - kChunkHeader;
  if (pointer.place != Pointer::Place::kAnonymous || !header.is_aligned(finder.memory.page_size()))
    return std::nullopt;
  const auto before = finder.ownership.heaps().in_own_mapping(header - 1);
  return HeapDamage{pointer.address, finder.memory.word(header + kWordSize).value_or(0),
                    before ? before->block : std::nullopt};
}

void describe_damage(StorageFinder& finder, HeapDamage& damage) {
  const Address field = damage.block - kWordSize;
  const DataLook before = look_at(finder.memory, {field - 2 * kWordSize, field});
  const DataLook look = look_at(finder.memory, {field, damage.block});
  damage.contents = look.text;
  if (!damage.block_before) return;
  damage.continues_block = look.kind == before.kind && look.kind > DataLook::Kind::kZeros;
  if (const DataLook both = look_at(finder.memory, {field - kWordSize, damage.block});
      damage.continues_block && both.kind == look.kind)
    damage.contents = both.text;
  damage.holders = finder.holders_of({damage.block_before->start, field - kWordSize});
}

std::optional<MemoryMisuse> find_misuse_in_traces(StorageFinder& finder, const Crash& crash,
                                                  const BadPointer& pointer) {
  return TraceReader(finder, crash, pointer).read();
}

}  // namespace mpiwhy
