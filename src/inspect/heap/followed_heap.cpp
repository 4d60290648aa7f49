#include "inspect/heap/followed_heap.h"

#include "base/containers.h"
#include "base/text.h"
#include "image/symbol_index.h"
#include "inspect/recorder.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFollowedBlocks = 20'000'000;
constexpr std::uint64_t kMaxMapReads = 400'000'000;  // Damaged records may lead anywhere.

bool is_support_library(const LoadedModule* module) {
  return module != nullptr && (module->is_ours() || is_library_of(Component::kMpi, module->path) ||
                               any_word(kLanguageLibraries, [&](std::string_view each) {
                                 return base_name(module->path).starts_with(each);
                               }));
}

std::uint64_t region_count(const Memory& memory) {
  return std::bit_ceil(memory.architecture().address_space_end) >> heap::kRegionShift;
}

}  // namespace

std::optional<Known<FollowedHeap>> FollowedHeap::find(Code& code, const Symbolizer& symbolizer) {
  Process& process = code.process();
  const auto address =
      find_records(process, heap::kMagic, heap::kVersion, sizeof(heap::HeapRecords));
  if (!address) return std::nullopt;
  if (!*address) return Unknown{address->reason()};
  auto records = std::make_shared<heap::HeapRecords>();
  if (process.memory().read_some(**address, buffer_of(*records)) != sizeof *records)
    return Unknown{"cannot be read"};
  if (records->mode == 0) return std::nullopt;
  if (!process.memory().word(Address(records->regions)))
    return Unknown{"lack their tables: the core is cut short, or leaves out anonymous memory"};
  return FollowedHeap(code, symbolizer, std::move(records));
}

auto FollowedHeap::block_map() {
  const auto read = [this](heap::Word address) {
    return memory().word(Address(address)).value_or(0);
  };
  return heap::BlockMap<decltype(read)>{records_->regions, region_count(memory()), read};
}

const std::vector<heap::Block>& FollowedHeap::blocks() {
  if (blocks_) return *blocks_;
  std::uint64_t reads = 0;
  const auto read = [&](heap::Word address) {
    if (++reads > kMaxMapReads) throw Error("has heap records that are damaged");
    return memory().word(Address(address)).value_or(0);
  };
  blocks_.emplace();
  heap::BlockMap<decltype(read)>{records_->regions, region_count(memory()), read}.each_block(
      [&](const heap::Block& each) {
        blocks_->push_back(each);
        return blocks_->size() < kMaxFollowedBlocks;
      });
  return *blocks_;
}

heap::Block FollowedHeap::starting_at(Address address) {
  return block_map().starting_at(address.value());
}

heap::Block FollowedHeap::around(Address address) { return block_map().around(address.value()); }

std::optional<heap::FreedBlock> FollowedHeap::freed_around(Address address) {
  constexpr std::uint64_t kRing = std::tuple_size_v<decltype(heap::Quarantine::ring)>;
  std::optional<heap::FreedBlock> found;
  std::uint64_t least_age = kRing;
  for (std::uint64_t index = 0; index < heap::kQuarantines; ++index) {
    const Address quarantine(records_->quarantines + index * sizeof(heap::Quarantine));
    const std::uint64_t added =
        memory().word(quarantine + offsetof(heap::Quarantine, added)).value_or(0);
    for (std::uint64_t age = 0; age < std::min(added, kRing); ++age) {
      const auto freed =
          memory().read<heap::FreedBlock>(quarantine + offsetof(heap::Quarantine, ring) +
                                          (added - 1 - age) % kRing * sizeof(heap::FreedBlock));
      if (!freed || address.value() - freed->start >= std::max<heap::Word>(freed->entry.size, 1))
        continue;
      if (freed->is_held != 0) return freed;
      if (age < std::exchange(least_age, std::min(age, least_age))) found = freed;
      break;
    }
  }
  return found;
}

Storage FollowedHeap::storage_of(const heap::Block& block) {
  Storage storage{Storage::Kind::kBlock, range_of(block), true, !block.is_live()};
  storage.allocated = site(block.entry.site);
  const auto freed = block.is_live() ? std::nullopt : freed_around(Address(block.start));
  if (freed && freed->start == block.start) storage.freed = site(freed->site);
  return storage;
}

Storage FollowedHeap::storage_of(const heap::FreedBlock& block) {
  Storage storage{Storage::Kind::kBlock, range_of({block.start, block.entry}), true, true};
  storage.allocated = site(block.entry.site);
  storage.freed = site(block.site);
  return storage;
}

std::vector<Address> FollowedHeap::callers_of(std::uint64_t index) {
  const auto kept =
      index != 0 && index < heap::kMaxSites
          ? memory().read<heap::Site>(Address(records_->sites + index * sizeof(heap::Site)))
          : std::nullopt;
  std::vector<Address> callers;
  for (std::size_t depth = 0;
       kept && depth < std::min<std::size_t>(kept->depth, kept->return_addresses.size()); ++depth)
    callers.emplace_back(kept->return_addresses[depth]);
  const auto first = std::find_if(callers.begin(), callers.end(), [&](Address each) {
    return !is_support_library(code_->process().module_at(each));
  });
  if (first != callers.end()) callers.erase(callers.begin(), first);
  return callers;
}

HeapSite FollowedHeap::site(std::uint64_t index) {
  HeapSite site;
  std::size_t depth = 0;
  for (const Address caller : callers_of(index)) {
    // A library may have been closed since, and another have taken its place.
    const Instruction* call = code_->call_before(caller);
    const LoadedModule* module = code_->process().module_at(caller);
    if (module == nullptr || (call == nullptr && module->image != nullptr)) break;
    if (depth == 0 && call != nullptr) site.function = demangle(code_->callee_name(*call));
    if (!module->is_ours())
      append(site.frames, symbolizer_->frames_at(caller, caller - 1, depth++));
  }
  return site;
}

heap::SiteCounts FollowedHeap::counts_of(std::uint64_t index) {
  return memory()
      .read<heap::SiteCounts>(Address(records_->site_counts + index * sizeof(heap::SiteCounts)))
      .value_or(heap::SiteCounts());
}

std::vector<heap::BufferNote> FollowedHeap::buffer_notes() {
  std::vector<heap::BufferNote> notes;
  for (std::uint64_t index = 0; index < heap::kBufferNotes; ++index) {
    const auto note = memory().read<heap::BufferNote>(
        Address(records_->buffer_notes + index * sizeof(heap::BufferNote)));
    if (note && note->site != 0) notes.push_back(*note);
  }
  return notes;
}

std::optional<Pointer> FollowedHeap::locate(Address address) {
  heap::Block block = around(address);
  Pointer pointer{address, Pointer::Place::kHeap};
  if (block) {
    pointer.history = storage_of(block);
  } else if (const auto freed = freed_around(address); freed && Address(freed->start) == address) {
    block = {freed->start, freed->entry};
    pointer.history = storage_of(*freed);
    pointer.certainty = Certainty::kLikely;
  } else {
    return std::nullopt;
  }
  const LoadedModule* owner =
      code_->process().module_at(Address(records_->allocators.at(block.entry.heap)));
  if (owner != nullptr) pointer.owner = owner->index;
  pointer.where = "in the heap";
  pointer.block = range_of(block);
  pointer.state = address != pointer.block->start ? Pointer::State::kInterior
                  : pointer.history->is_freed     ? Pointer::State::kFreed
                                                  : Pointer::State::kLive;
  if (pointer.state == Pointer::State::kInterior && pointer.history->is_freed)
    pointer.state_detail = "that block is free";
  return pointer;
}

std::vector<Range> FollowedHeap::tables() {
  std::vector<Range> ranges = {{Address(records_->tables[0]), Address(records_->tables[1])}};
  const Address regions(records_->regions);
  memory().scan(
      {regions, regions + region_count(memory()) * kWordSize}, [&](Address, std::uint64_t chunks) {
        if (chunks != 0)
          ranges.push_back(
              {Address(chunks), Address(chunks + heap::kChunksInRegion * sizeof(heap::Chunk))});
        return true;
      });
  return ranges;
}

}  // namespace mpiwhy
