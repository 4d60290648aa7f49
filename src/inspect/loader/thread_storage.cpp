#include "inspect/loader/thread_storage.h"

#include "base/containers.h"
#include "known/glibc.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxDtvEntries = 65536;
constexpr std::uint64_t kControlBlockReach = 4 * kPageSize;  // from the top of a stack
constexpr std::uint64_t kSmallMapping = 1U << 20U;
constexpr std::uint64_t kMaxStaticTls = 1U << 22U;  // Programs start here, and no heap is lower.
constexpr std::uint64_t kStaticTlsSurplus = 4096;

// The second word is is_static until glibc 2.24, and the address to free after that.
struct DtvEntry {
  Address block, to_free;
};

bool is_descriptor(Memory& memory, Address address) {
  return all_of(memory.architecture().tls.inner_pointers, [&](InnerPointer each) {
    return memory.pointer(address + each.at) == address + each.to;
  });
}

// Those that start in the range.
std::vector<Address> descriptors_in(Memory& memory, Range range) {
  const TlsLayout& layout = memory.architecture().tls;
  const InnerPointer mark = layout.inner_pointers.front();
  std::vector<Address> found;
  memory.scan({range.start + mark.at, range.end + mark.at},
              [&found, distance = mark.at - mark.to](Address where, std::uint64_t value) {
                if (where - Address(value) == distance) [[unlikely]]
                  found.push_back(where);
                return true;
              });
  for (Address& each : found) each = each - mark.at;
  std::erase_if(found, [&](Address each) {
    return !each.is_aligned(layout.descriptor_alignment) || !is_descriptor(memory, each);
  });
  return found;
}

// From a thread's descriptor to its thread pointer.
std::optional<std::uint64_t> distance_to_thread_pointer(const Process& process) {
  const auto descriptor_size = process.architecture().tls.descriptor_size;
  if (descriptor_size == nullptr) return 0;
  for (const LoadedModule& module : process.modules()) {
    const bool may_have_it = is_part_of_glibc(module.path) ||
                             (module.image != nullptr && module.image->dynamic().needed().empty());
    const auto function = may_have_it ? module.defined("pthread_self") : std::nullopt;
    if (const auto size =
            function ? descriptor_size(process.constant_bytes(*function)) : std::nullopt)
      return size;
  }
  return std::nullopt;
}

// Finds thread pointers by their descriptors, which are near the top of a stack.
class ControlBlockSearch {
 public:
  explicit ControlBlockSearch(Process& process)
      : memory_(process.memory()),
        distance_(distance_to_thread_pointer(process)),
        // Where the descriptor ends at the thread pointer, the static TLS lies above it.
        reach_(kControlBlockReach + (distance_ == 0U ? 0 : static_tls_size(process))) {}

  std::vector<Address> near_top_of(Range stack) const {
    return in({std::max(stack.start, stack.end - reach_), stack.end});
  }

  std::vector<Address> in(Range range) const {
    if (!distance_) return {};
    std::vector<Address> found = descriptors_in(memory_, range);
    for (Address& each : found) each += *distance_;
    return found;
  }

 private:
  Memory& memory_;
  std::optional<std::uint64_t> distance_;
  std::uint64_t reach_;
};

std::vector<Address> all_control_blocks(Process& process) {
  std::vector<Address> blocks;
  for (const ThreadState& thread : process.state().threads) {
    if (thread.thread_pointer) blocks.push_back(*thread.thread_pointer);
  }
  const std::size_t running = blocks.size();
  const ControlBlockSearch search(process);
  for (const Mapping& mapping : process.state().mappings) {
    const auto in_mapping = [&](Address block) { return mapping.range.contains(block); };
    if (!mapping.writable || !mapping.path.empty() ||
        std::any_of(blocks.data(), blocks.data() + running, in_mapping)) {
      continue;
    }
    // A stack may have merged with the mapping above it, so whole small ones are searched.
    append(blocks, mapping.range.size() <= kSmallMapping ? search.in(mapping.range)
                                                         : search.near_top_of(mapping.range));
  }
  return blocks;
}

std::uint64_t tls_size(const LoadedModule& module) {
  const Elf64_Phdr* segment = module.head ? module.head->segment(PT_TLS) : nullptr;
  return segment != nullptr ? segment->p_memsz : 0;
}

std::optional<int> thread_with(const Process& process, Address control) {
  const auto* thread = find_first(process.state().threads, [&](const ThreadState& each) {
    return each.thread_pointer == control;
  });
  return thread != nullptr ? std::optional(thread->tid) : std::nullopt;
}

struct TlsModules {
  std::map<std::uint64_t, ModuleIndex> by_index;        // in the DTV
  std::map<ModuleIndex, std::uint64_t> static_offsets;  // from the thread pointer; only of some
};

// A descriptor's second word is the variable's offset from the thread pointer, or else points to
// the module's index.
void read_tls_descriptor(Memory& memory, const LoadedModule& module, const Slot& slot,
                         TlsModules& modules) {
  const auto argument = memory.pointer(module.place(slot.address) + kWordSize);
  if (!argument || argument->is_null()) return;
  if (argument->value() > kMaxStaticTls) {
    if (const auto index = memory.word(*argument)) modules.by_index.emplace(*index, module.index);
  } else if (slot.symbol.empty() || !modules.static_offsets.contains(module.index)) {
    const std::uint64_t inside =
        slot.symbol.empty() ? 0 : *module.image->dynamic().find(slot.symbol);
    modules.static_offsets[module.index] = argument->value() - inside;
  }
}

// The loader writes a module's index in the DTV into that module's own DTPMOD slots.
TlsModules find_tls_modules(Process& process) {
  const Architecture& architecture = process.architecture();
  TlsModules modules;
  for (const LoadedModule& module : process.modules()) {
    if (module.image == nullptr || tls_size(module) == 0) continue;
    if (module.contains(process.auxiliary(AT_PHDR).value_or(Address()))) {
      modules.by_index[1] = module.index;  // The program needs no slot: it is always the first.
    }
    for (const Slot& slot : module.image->dynamic().slots([](std::string_view) { return true; })) {
      const bool is_descriptor = slot.type == architecture.tls_descriptor_relocation;
      if ((!is_descriptor && slot.type != architecture.tls_module_relocation) ||
          !(slot.symbol.empty() || module.exported(slot.symbol))) {
        continue;
      }
      if (is_descriptor) {
        read_tls_descriptor(process.memory(), module, slot, modules);
        continue;
      }
      const auto index = process.memory().word(module.place(slot.address));
      if (index) modules.by_index.emplace(*index, module.index);
      break;
    }
  }
  return modules;
}

std::optional<TlsHit> in_static_block(Process& process, const TlsModules& modules, Address control,
                                      Address address) {
  for (const auto& [module, offset] : modules.static_offsets) {
    if (address - (control + offset) < tls_size(process.modules()[module]))
      return TlsHit{{module, thread_with(process, control)}, true};
  }
  return std::nullopt;
}

// Some builds of glibc enter a static block in the DTV only when __tls_get_addr is asked for it.
// But the program's own block always adjoins the control block, and the surplus is always there.
std::optional<TlsHit> beside_control_block(Process& process, Address control, Address address) {
  constexpr std::uint64_t kMinSurplus = 1024;
  const LoadedModule* program = process.module_at(process.auxiliary(AT_PHDR).value_or(Address()));
  const std::uint64_t own = program != nullptr ? tls_size(*program) : 0;
  const TlsLayout& layout = process.architecture().tls;
  if (!layout.static_tls(control, own + kMinSurplus).contains(address)) return std::nullopt;
  TlsHit hit{{std::nullopt, thread_with(process, control)}, true};
  if (program != nullptr && layout.static_tls(control, own).contains(address))
    hit.block.module = program->index;
  return hit;
}

}  // namespace

std::uint64_t static_tls_size(const Process& process) {
  std::uint64_t size = kStaticTlsSurplus;
  for (const LoadedModule& module : process.modules()) size += tls_size(module);
  return size;
}

std::optional<TlsHit> find_tls_block(Process& process, Address address) {
  Memory& memory = process.memory();
  const TlsLayout& layout = process.architecture().tls;
  std::uint64_t largest = 1;
  for (const LoadedModule& module : process.modules())
    largest = std::max(largest, tls_size(module));
  std::optional<TlsModules> modules;
  if (process.architecture().tls_descriptor_relocation) modules = find_tls_modules(process);

  for (const Address control : all_control_blocks(process)) {
    if (auto hit = modules ? in_static_block(process, *modules, control, address) : std::nullopt)
      return hit;
    const auto dtv = memory.pointer(control + layout.dtv);
    const auto length = dtv ? memory.word(*dtv - sizeof(DtvEntry)) : std::nullopt;
    for (std::uint64_t index = 1; length && *length <= kMaxDtvEntries && index <= *length;
         ++index) {
      const auto entry = memory.read<DtvEntry>(*dtv + index * sizeof(DtvEntry));
      if (!entry) break;
      if (entry->block.is_null() ||
          (address - entry->block >= largest && address != entry->to_free)) {
        continue;
      }
      if (!modules) modules = find_tls_modules(process);
      TlsHit hit;
      std::uint64_t size = 1;
      if (const auto module = modules->by_index.find(index); module != modules->by_index.end()) {
        hit.block.module = module->second;
        size = tls_size(process.modules()[module->second]);
      }
      if (address - entry->block >= size && address != entry->to_free) continue;
      hit.block.tid = thread_with(process, control);
      hit.is_static = layout.static_tls(control, static_tls_size(process)).contains(entry->block) &&
                      memory.mapping_at(entry->block) == memory.mapping_at(control);
      return hit;
    }
    if (auto hit = beside_control_block(process, control, address)) return hit;
  }
  return std::nullopt;
}

std::optional<Address> tls_block_of(Process& process, const ThreadState& thread,
                                    const LoadedModule& module) {
  Memory& memory = process.memory();
  const auto dtv = thread.thread_pointer
                       ? memory.pointer(*thread.thread_pointer + process.architecture().tls.dtv)
                       : std::nullopt;
  if (!dtv) return std::nullopt;
  const TlsModules modules = find_tls_modules(process);
  if (const auto known = modules.static_offsets.find(module.index);
      known != modules.static_offsets.end())
    return *thread.thread_pointer + known->second;
  for (const auto& [index, owner] : modules.by_index) {
    if (owner != module.index || index > memory.word(*dtv - sizeof(DtvEntry))) continue;
    const auto block = memory.pointer(*dtv + index * sizeof(DtvEntry));
    if (block && memory.mapping_at(*block) != nullptr) return block;
  }
  return std::nullopt;
}

std::optional<int> tid_in_descriptor(Memory& memory, Address descriptor) {
  if (!is_descriptor(memory, descriptor)) return std::nullopt;
  return memory.read<std::int32_t>(descriptor + memory.architecture().tls.tid);
}

std::optional<int> tid_of_descriptor_around(Memory& memory, Address address) {
  const auto found = descriptors_in(memory, {(address - kPageSize).align_down(kWordSize), address});
  return found.empty() ? std::nullopt : tid_in_descriptor(memory, found.back());
}

std::map<int, int> tids_by_own_number(Process& process) {
  const auto distance = distance_to_thread_pointer(process);
  std::map<int, int> tids;
  for (const ThreadState& thread : process.state().threads) {
    const auto own = thread.thread_pointer && distance
                         ? tid_in_descriptor(process.memory(), *thread.thread_pointer - *distance)
                         : std::nullopt;
    tids[thread.inner_tid.value_or(own.value_or(thread.tid))] = thread.tid;
  }
  return tids;
}

std::optional<Address> some_thread_pointer(Process& process, int preferred_tid) {
  std::optional<Address> pointer;
  for (const ThreadState& thread : process.state().threads) {
    if (thread.thread_pointer && (!pointer || thread.tid == preferred_tid)) {
      pointer = thread.thread_pointer;
    }
  }
  if (pointer) return pointer;
  const ControlBlockSearch search(process);
  for (const ThreadState& thread : process.state().threads) {
    const auto stack = thread.tid != process.state().pid ? process.stack_of(thread) : std::nullopt;
    if (!stack) continue;
    const auto blocks = search.near_top_of(*stack);
    if (!blocks.empty()) return blocks.front();
  }
  const std::vector<Address> found = all_control_blocks(process);
  if (found.empty()) return std::nullopt;
  return found.back();
}

}  // namespace mpiwhy
