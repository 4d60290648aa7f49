#include "inspect/heap/storage_finder.h"

#include "base/containers.h"
#include "base/text.h"
#include "image/local_variables.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxHolders = 3;
constexpr std::uint64_t kMaxFrameSearched = 1U << 16U;

bool is_system_code(const LoadedModule& module) {
  return module.is_ours() || module.is_loader() ||
         any_of(std::array{Component::kLibc, Component::kCxxLibrary, Component::kMpi,
                           Component::kRuntime},
                [&](Component each) { return is_library_of(each, module.path); });
}

std::vector<LocalVariable> locals_at(const Process& process, Address site) {
  const LoadedModule* module = process.module_at(site);
  SourceLines* lines =
      module != nullptr && module->image != nullptr ? module->image->source_lines(false) : nullptr;
  return lines != nullptr ? local_variables(*lines, module->file_address(site))
                          : std::vector<LocalVariable>();
}

std::optional<Range> place_of(const LocalVariable& variable, Address frame_address,
                              const Registers& registers) {
  if (variable.is_in_register || (variable.base && !registers.at(*variable.base)))
    return std::nullopt;
  const Address start =
      (variable.base ? Address(*registers.at(*variable.base)) : frame_address) + variable.offset;
  return Range{start, start + variable.size};
}

}  // namespace

const std::vector<FreeList>& StorageFinder::free_lists() {
  if (free_lists_) return *free_lists_;
  free_lists_.emplace();
  for (const Ptmalloc& allocator : ownership.heaps().allocators()) {
    if (is_library_of(Component::kLibc, process.modules()[allocator.module].path))
      append(*free_lists_, read_free_lists(process, allocator));
  }
  return *free_lists_;
}

const std::vector<Chunk>& StorageFinder::chunks() {
  if (chunks_) return *chunks_;
  std::vector<Chunk>& all = chunks_.emplace();
  for (const Ptmalloc& allocator : ownership.heaps().allocators())
    ownership.heaps().visit_chunks(allocator, [&](const Chunk& each) { all.push_back(each); });
  sort_by(all, &Chunk::start);
  // Allocators that share the area of brk walk each other's runs.
  all.erase(
      std::unique(all.begin(), all.end(), [](auto& a, auto& b) { return a.start == b.start; }),
      all.end());
  for (const FreeList& list : free_lists()) {
    for (const Address block : list.blocks) {
      const Chunk* chunk = chunk_at(block);
      if (chunk != nullptr && chunk->block() == block) all[chunk - all.data()].is_free = true;
    }
  }
  return all;
}

const Chunk* StorageFinder::chunk_at(Address address) {
  const std::vector<Chunk>& all = chunks();
  const auto after = std::partition_point(
      all.begin(), all.end(), [&](const Chunk& each) { return each.block() <= address; });
  return after != all.begin() && after[-1].usable().contains(address) ? &after[-1] : nullptr;
}

std::optional<Storage> StorageFinder::block_at(Address address) {
  if (followed != nullptr) {
    const heap::Block block = followed->around(address);
    return block ? std::optional(followed->storage_of(block)) : std::nullopt;
  }
  const Mapping* mapping = memory.mapping_at(address);
  if (mapping == nullptr || !mapping->path.empty() || process.is_on_main_stack(address))
    return std::nullopt;
  if (const Chunk* chunk = chunk_at(address))
    return Storage{Storage::Kind::kBlock, chunk->usable(), false, chunk->is_free};
  for (const Ptmalloc& allocator : ownership.heaps().allocators()) {
    for (const Arena& arena : allocator.arenas) {
      const bool is_top = address == arena.top + kChunkHeader;
      // A block that was merged into the top has left its header behind.
      if (is_top ||
          (address > arena.top && mapping->range.contains(arena.top) &&
           address - arena.top < chunk_size(memory.word(arena.top + kWordSize).value_or(0)) &&
           has_chunk_header(memory, address)))
        return Storage{Storage::Kind::kBlock, {address, address}, false, true};
    }
  }
  if (const auto mapped = ownership.heaps().in_own_mapping(address))
    return Storage{Storage::Kind::kBlock, *mapped->block};
  return std::nullopt;
}

bool StorageFinder::is_unmapped_block(Address address) {
  const auto has_mapped = [](const Ptmalloc& each) { return each.most_mapped.value_or(1) != 0; };
  const Mapping* mapping = memory.mapping_at(address);
  return address.value() % memory.page_size() == kChunkHeader && process.could_be_mapped(address) &&
         (mapping == nullptr || !mapping->writable) &&
         any_of(ownership.heaps().allocators(), has_mapped);
}

std::optional<Storage> StorageFinder::static_at(Address address) const {
  const LoadedModule* module = process.module_at(address);
  const auto symbol = module != nullptr ? module->symbol_at(address) : std::nullopt;
  if (!symbol || symbol->size == 0) return std::nullopt;
  const Address start = module->place(symbol->address);
  // gcc numbers the static variables of functions.
  return Storage{Storage::Kind::kStatic,
                 {start, start + symbol->size},
                 true,
                 false,
                 demangle(symbol->name.substr(0, symbol->name.find('.')))};
}

std::optional<Storage> StorageFinder::local_at(Address address, Address site, Address frame_address,
                                               const Registers& registers) const {
  std::optional<Storage> found;
  for (const LocalVariable& variable : locals_at(process, site)) {
    const auto place = place_of(variable, frame_address, registers);
    // Variables that are never alive together may share their place.
    if (!place || !place->contains(address) || (found && found->range.end >= place->end)) continue;
    found = Storage{Storage::Kind::kLocal,
                    *place,
                    true,
                    false,
                    variable.name,
                    short_name(symbolizer.frames_at(site, site, 0).back())};
  }
  return found;
}

std::optional<Storage> StorageFinder::at(Address address) {
  for (const UnwoundStack& stack : stacks) {
    for (const UnwoundFrame& frame : stack.frames) {
      if (!frame.frame_address || frame.is_signal_return ||
          !Range{frame.sp(), *frame.frame_address}.contains(address))
        continue;
      if (auto local = local_at(address, frame.site(), *frame.frame_address, frame.registers))
        return local;
      return Storage{Storage::Kind::kFrame,
                     {address, *frame.frame_address - process.architecture().pushed_by_call()},
                     false,
                     false,
                     "",
                     short_name(symbolizer.frames_at(frame.pc(), frame.site(), 0).back())};
    }
  }
  return process.module_at(address) != nullptr ? static_at(address) : block_at(address);
}

void StorageFinder::add_holders_in(const UnwoundFrame& frame, Range range,
                                   std::vector<std::string>& named,
                                   std::vector<std::string>& unnamed) {
  const std::vector<Frame> inlined = symbolizer.frames_at(frame.pc(), frame.site(), 0);
  const Frame& place = inlined.back();
  if (place.file && is_runtime_source(*place.file)) return;
  const auto points_there = [&](Range words) {
    bool found = false;
    memory.scan(
        {words.start, std::min(words.end, words.start + kMaxFrameSearched)},
        [&](Address, std::uint64_t value) { return !(found = range.contains(Address(value))); });
    return found;
  };
  for (const LocalVariable& variable : locals_at(process, frame.site())) {
    if (variable.name.starts_with("__")) continue;  // It is the C++ library's.
    const auto words = place_of(variable, *frame.frame_address, frame.registers);
    const auto held = variable.is_in_register ? frame.registers.at(*variable.base) : std::nullopt;
    if (words ? points_there(*words) : held && range.contains(Address(*held)))
      add_once(named, fmt::format("'{}' in {}{}", variable.name, short_name(place),
                                  inlined.size() > 1 ? " or a call inlined there" : ""));
  }
  const auto is_pointer = [&](std::optional<std::uint64_t> each) {
    return each && range.contains(Address(*each));
  };
  if (any_of(frame.registers, is_pointer) || points_there({frame.sp(), *frame.frame_address}))
    add_once(unnamed, "the frame of " + short_name(place));
}

std::vector<std::string> StorageFinder::holders_of(Range range) {
  range.end = std::max(range.end, range.start + 1);
  std::vector<std::string> named;
  std::vector<std::string> unnamed;
  for (const UnwoundStack& stack : stacks) {
    for (const UnwoundFrame& frame : stack.frames) {
      const LoadedModule* module = process.module_at(frame.site());
      if (module != nullptr && frame.frame_address && !is_system_code(*module))
        add_holders_in(frame, range, named, unnamed);
    }
  }
  for (const LoadedModule& module : process.modules()) {
    if (is_system_code(module) || named.size() >= kMaxHolders) continue;
    for (const Range data : module.searchable_data()) {
      memory.scan(data, [&](Address where, std::uint64_t value) {
        if (!range.contains(Address(value))) return true;
        const auto variable = static_at(where);
        add_once(
            variable ? named : unnamed,
            fmt::format("{} of {}", variable ? fmt::format("'{}'", variable->name) : "a variable",
                        base_name(module.path)));
        return named.size() < kMaxHolders;
      });
    }
  }
  std::vector<std::string>& holders = named.empty() ? unnamed : named;
  holders.resize(std::min(holders.size(), kMaxHolders));
  return holders;
}

}  // namespace mpiwhy
