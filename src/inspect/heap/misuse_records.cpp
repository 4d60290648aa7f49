#include "inspect/heap/misuse_records.h"

#include "base/containers.h"
#include "base/text.h"
#include "inspect/heap/data_look.h"

namespace mpiwhy {
namespace {

using MisuseKind = MemoryMisuse::Kind;
using MisuseLink = MemoryMisuse::Link;

constexpr std::uint64_t kMaxGapOverrun = 1U << 20U;
constexpr std::uint64_t kMaxOffsetFromFilling = 1U << 24U;

// From the first byte to the last that differs from the pattern.
std::optional<Range> changed_bytes(Memory& memory, Address start, std::uint64_t size,
                                   std::uint64_t pattern) {
  std::optional<Range> changed;
  for (std::uint64_t at = 0; at < size; at += kWordSize) {
    const auto word = size - at >= kWordSize ? memory.word(start + at) : std::nullopt;
    for (std::uint64_t index = at; word != pattern && index < std::min(size, at + kWordSize);
         ++index) {
      const auto byte = memory.read<std::uint8_t>(start + index);
      if (!byte || *byte == static_cast<std::uint8_t>(pattern >> (index - at) * 8)) continue;
      changed = Range{changed ? changed->start : start + index, start + index + 1};
    }
  }
  return changed;
}

struct BlockDamage {
  BlockDamage(Memory& memory, const heap::Block& block) {
    if (block.is_guarded() && !block.is_live()) return;
    const Address start(block.start);
    front = changed_bytes(memory, start - heap::kFrontZone, heap::kFrontZone, heap::kRedZoneWord);
    back = changed_bytes(memory, Address(block.end()), block.back_zone(), heap::kRedZoneWord);
    inside = changed_bytes(memory, start, block.filled(), heap::kFreedTag | block.start);
  }

  bool exists() const { return front || back || inside; }

  std::optional<Range> front;
  std::optional<Range> back;
  std::optional<Range> inside;
};

// A long overrun goes on through the blocks that follow.
heap::Block origin_of_damage(StorageFinder& finder, heap::Block block) {
  const std::vector<heap::Block>& blocks = finder.followed->blocks();
  auto before = std::partition_point(blocks.begin(), blocks.end(), [&](const heap::Block& each) {
    return each.start < block.start;
  });
  while (before != blocks.begin() && !block.is_guarded() &&
         BlockDamage(finder.memory, block).front) {
    --before;
    const auto back = BlockDamage(finder.memory, *before).back;
    if (!back || block.start - before->end() > kMaxGapOverrun) break;
    block = *before;
  }
  return block;
}

std::optional<MemoryMisuse> misuse_of_damage(StorageFinder& finder, const heap::Block& damaged) {
  const heap::Block block = origin_of_damage(finder, damaged);
  const BlockDamage damage(finder.memory, block);
  if (!damage.exists()) return std::nullopt;
  const bool is_overrun =
      damage.back && !(damage.inside && damage.inside->start == Address(block.start));
  MemoryMisuse misuse{is_overrun      ? MisuseKind::kOverrun
                      : damage.inside ? MisuseKind::kTouchedFreed
                                      : MisuseKind::kUnderrun,
                      MisuseLink::kNone, Certainty::kProved, finder.followed->storage_of(block),
                      Access::kWrite};
  const Range touched = *(misuse.touched = is_overrun      ? damage.back
                                           : damage.inside ? damage.inside
                                                           : damage.front);
  // A value may share some of its bytes with the pattern.
  const std::uint64_t unit = touched.size() > kHalfWord ? kWordSize
                             : touched.size() > 2       ? kHalfWord
                                                        : 1;
  const bool is_aligned = block.size() % unit == 0;
  misuse.contents = look_at(finder.memory, is_aligned && touched.start.is_aligned(unit)
                                               ? Range{touched.start, touched.end.align_up(unit)}
                                               : touched)
                        .text;
  if (is_overrun && touched.end == Address(block.end() + block.back_zone()))
    misuse.notes.emplace_back("that is all of its red zone, so the write may have gone further");
  if (misuse.kind == MisuseKind::kOverrun && touched.start - Address(block.end()) >= kWordSize)
    misuse.notes.emplace_back(
        "the bytes right after it are intact, so the write may be meant for a neighbour");
  if (block.is_live()) misuse.storage.holders = finder.holders_of(misuse.storage.range);
  return misuse;
}

BufferUse buffer_use(FollowedHeap& heap, const heap::BufferNote& note) {
  return {fmt::format("MPI_{}", load_string(note.call)),
          std::string(load_string(note.parameter)),
          std::string(load_string(note.datatype)),
          {Address(note.start), Address(note.end)},
          note.count,
          note.ranks,
          note.element_bytes,
          heap.site(note.site)};
}

std::optional<Storage> variable_of(StorageFinder& finder, const heap::BufferNote& note) {
  const Address start(note.start);
  if (note.frame_pc == 0) return finder.static_at(start);
  // Where debug information counts from the frame pointer, that lies just below the return address.
  const Architecture& architecture = finder.process.architecture();
  Registers registers;
  registers.at(architecture.frame_pointer) =
      architecture.link_register ? note.frame_end : note.frame_address - 2 * kWordSize;
  return finder.local_at(start, Address(note.frame_pc - 1), Address(note.frame_address), registers);
}

Storage frame_of(StorageFinder& finder, const heap::BufferNote& note) {
  if (auto variable = variable_of(finder, note)) return *variable;
  const Address pc(note.frame_pc);
  return {Storage::Kind::kFrame,
          {Address(note.start), Address(note.frame_end)},
          false,
          false,
          "",
          short_name(finder.symbolizer.frames_at(pc, pc - 1, 0).back())};
}

MemoryMisuse faulting_misuse(MisuseKind kind, Storage storage, const Crash& crash) {
  MemoryMisuse misuse{kind, MisuseLink::kFault, Certainty::kProved, std::move(storage)};
  misuse.is_caught_in_act = true;
  if (kind == MisuseKind::kThroughFreed) return misuse;
  misuse.access = crash.access;
  misuse.touched = {*crash.address, *crash.address + 1};
  return misuse;
}

std::optional<MemoryMisuse> fault_near_block(StorageFinder& finder, const Crash& crash,
                                             const BadPointer& pointer) {
  FollowedHeap& heap = *finder.followed;
  const std::uint64_t address = crash.address->value();
  // A large index may lead to any other block's pages.
  heap::Block block = pointer.indexed ? heap.around(*pointer.indexed) : heap::Block();
  const bool is_indexed = static_cast<bool>(block);
  if (!is_indexed) {
    const std::uint64_t page_size = finder.memory.page_size();
    const heap::Block* near = find_first(heap.blocks(), [&](const heap::Block& each) {
      const std::uint64_t first = (each.start - heap::kFrontZone) / page_size * page_size;
      return each.is_guarded() && address >= first - page_size &&
             address < each.guard_page() + page_size;
    });
    if (near == nullptr) return std::nullopt;
    block = *near;
  }
  const MisuseKind kind = !block.is_live()        ? MisuseKind::kTouchedFreed
                          : address < block.start ? MisuseKind::kUnderrun
                                                  : MisuseKind::kOverrun;
  if (block.is_live() && range_of(block).contains(*crash.address)) return std::nullopt;
  MemoryMisuse misuse = faulting_misuse(kind, heap.storage_of(block), crash);
  const bool is_held_nearby = any_of(
      pointer.nearby, [&](Address each) { return each.value() - block.start <= block.size(); });
  if (!is_indexed && !is_held_nearby) {
    misuse.certainty = address - block.start < block.size() + heap::kMaxBackZone
                           ? Certainty::kLikely
                           : Certainty::kPossible;
  }
  return misuse;
}

}  // namespace

std::optional<MemoryMisuse> read_stopping_misuse(StorageFinder& finder) {
  using Stop = heap::Misuse;
  FollowedHeap& heap = *finder.followed;
  const Stop& stop = heap.records().misuse;
  if (stop.kind == Stop::kNone || stop.kind > Stop::kFrameLeftInRequest) return std::nullopt;
  MemoryMisuse misuse{.certainty = Certainty::kProved};
  if (stop.block) misuse.storage = heap.storage_of(stop.block);
  if (stop.kind >= Stop::kBufferTooSmall) misuse.buffer = buffer_use(heap, stop.buffer);
  if (misuse.buffer && !stop.block) misuse.storage = frame_of(finder, stop.buffer);
  switch (stop.kind) {
    case Stop::kDamage:
    case Stop::kWatched: {
      auto found = misuse_of_damage(finder, stop.block);
      if (!found) return std::nullopt;
      misuse = std::move(*found);
      misuse.is_caught_in_act = stop.kind == Stop::kWatched;
      break;
    }
    case Stop::kSecondFree: misuse.kind = MisuseKind::kSecondFree; break;
    case Stop::kInteriorFree:
      misuse.kind = stop.block.is_live() ? MisuseKind::kInteriorFree : MisuseKind::kSecondFree;
      misuse.touched = {Address(stop.address), Address(stop.address + 1)};
      break;
    case Stop::kFreeThroughFreed:
      misuse.kind = MisuseKind::kThroughFreed;
      misuse.storage.is_freed = true;
      break;
    case Stop::kBufferTooSmall: misuse.kind = MisuseKind::kBufferTooSmall; break;
    case Stop::kBufferFreed: misuse.kind = MisuseKind::kBufferFreed; break;
    case Stop::kFreedInRequest: misuse.kind = MisuseKind::kFreedInRequest; break;
    case Stop::kFrameLeftInRequest: misuse.kind = MisuseKind::kFrameLeftInRequest; break;
    default: return std::nullopt;
  }
  misuse.link = MisuseLink::kStopped;
  if (stop.site != 0) misuse.noticed = heap.site(stop.site);
  return misuse;
}

std::optional<MemoryMisuse> explain_fault_by_records(StorageFinder& finder, const Crash& crash,
                                                     const BadPointer& pointer) {
  FollowedHeap& heap = *finder.followed;
  const std::uint64_t address = crash.address->value();
  if ((address & heap::kTagMask) == heap::kFreedTag) {
    // The offset that the code has added may lead out of the block.
    const std::uint64_t base = crash.base_pointer ? crash.base_pointer->value : address;
    std::optional<Storage> storage;
    for (const std::uint64_t each : {base, address}) {
      const auto freed = heap.freed_around(Address(each & ~heap::kTagMask));
      if (freed && !storage) storage = heap.storage_of(*freed);
    }
    return faulting_misuse(MisuseKind::kThroughFreed, storage.value_or(Storage{.is_freed = true}),
                           crash);
  }
  for (const LoadedWord& load : pointer.loads) {
    const heap::Block block = heap.around(load.where);
    if (!block || (block.is_live() && range_of(block).contains(load.where))) continue;
    if (!block.is_live())
      return faulting_misuse(MisuseKind::kThroughFreed, heap.storage_of(block), crash);
    MemoryMisuse misuse = faulting_misuse(
        load.where.value() < block.start ? MisuseKind::kUnderrun : MisuseKind::kOverrun,
        heap.storage_of(block), crash);
    misuse.access = Access::kRead;
    misuse.touched = {load.where, load.where + kWordSize};
    misuse.notes = {"the word that was read there was then used as a pointer"};
    return misuse;
  }
  if (address - heap::kRedZoneWord + kMaxOffsetFromFilling < 2 * kMaxOffsetFromFilling) {
    MemoryMisuse misuse{
        MisuseKind::kOverrun, MisuseLink::kFault, Certainty::kLikely, {}, Access::kRead};
    misuse.notes = {"the bad pointer is what a red zone is filled with"};
    return misuse;
  }
  if (auto misuse = fault_near_block(finder, crash, pointer)) return misuse;
  const auto freed = heap.freed_around(*crash.address);
  if (!freed) return std::nullopt;
  MemoryMisuse misuse = faulting_misuse(MisuseKind::kTouchedFreed, heap.storage_of(*freed), crash);
  misuse.certainty = Certainty::kLikely;
  return misuse;
}

std::optional<MemoryMisuse> find_damaged_block(StorageFinder& finder) {
  for (const heap::Block& block : finder.followed->blocks()) {
    if (!BlockDamage(finder.memory, block).exists()) continue;
    // Other threads may run on, and have given the block back since it was listed.
    finder.memory.forget();
    auto misuse = misuse_of_damage(finder, block);
    finder.memory.forget();
    if (misuse &&
        std::bit_cast<heap::Word>(finder.followed->starting_at(Address(block.start)).entry) ==
            std::bit_cast<heap::Word>(block.entry))
      return misuse;
  }
  return std::nullopt;
}

std::optional<MemoryMisuse> judge_noted_buffers(StorageFinder& finder) {
  for (const heap::BufferNote& note : finder.followed->buffer_notes()) {
    const auto variable = variable_of(finder, note);
    if (!variable || Address(note.end) <= variable->range.end) continue;
    MemoryMisuse misuse{MisuseKind::kBufferTooSmall, MisuseLink::kNone, Certainty::kProved,
                        *variable};
    misuse.buffer = buffer_use(*finder.followed, note);
    return misuse;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
