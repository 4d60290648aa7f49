#include "inspect/loader/thread_storage.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxDtvEntries = 65536;
constexpr std::uint64_t kControlBlockReach = 4 * kPageSize;  // from the top of a stack
constexpr std::uint64_t kSmallMapping = 1U << 20U;
constexpr std::uint64_t kStaticTlsSurplus = 4096;

// The second word is is_static until glibc 2.24, and the address to free after that.
struct DtvEntry {
  Address block, to_free;
};

bool is_control_block(Memory& memory, Address address) {
  const auto offsets = memory.architecture().tls.self_pointers;
  return all_of(offsets,
                [&](std::uint64_t each) { return memory.pointer(address + each) == address; });
}

std::vector<Address> control_blocks_in(Memory& memory, Range range) {
  std::vector<Address> found;
  memory.scan(range, [&](Address where, std::uint64_t value) {
    if (value == where.value() && where.is_aligned(64) && is_control_block(memory, where))
      found.push_back(where);
    return true;
  });
  return found;
}

std::vector<Address> all_control_blocks(Process& process) {
  std::vector<Address> blocks;
  for (const ThreadState& thread : process.state().threads) {
    if (thread.thread_pointer) blocks.push_back(*thread.thread_pointer);
  }
  const std::size_t running = blocks.size();
  for (const Mapping& mapping : process.state().mappings) {
    const auto in_mapping = [&](Address block) { return mapping.range.contains(block); };
    if (!mapping.writable || !mapping.path.empty() ||
        std::any_of(blocks.data(), blocks.data() + running, in_mapping)) {
      continue;
    }
    // A stack may have merged with the mapping above it, so whole small ones are searched.
    const std::uint64_t size = mapping.range.size();
    const Range top{mapping.range.end - (size <= kSmallMapping ? size : kControlBlockReach),
                    mapping.range.end};
    for (const Address block : control_blocks_in(process.memory(), top)) blocks.push_back(block);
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

// The loader writes a module's index in the DTV into that module's own DTPMOD slots.
std::map<std::uint64_t, ModuleIndex> modules_by_tls_index(Process& process) {
  std::map<std::uint64_t, ModuleIndex> modules;
  for (const LoadedModule& module : process.modules()) {
    if (module.image == nullptr || tls_size(module) == 0) continue;
    if (module.contains(process.auxiliary(AT_PHDR).value_or(Address()))) {
      modules[1] = module.index;  // The program needs no slot: it is always the first.
    }
    for (const Slot& slot : module.image->dynamic().slots([](std::string_view) { return true; })) {
      if (slot.type != process.architecture().tls_module_relocation ||
          !(slot.symbol.empty() || module.exported(slot.symbol))) {
        continue;
      }
      const auto index = process.memory().word(module.place(slot.address));
      if (index) modules.emplace(*index, module.index);
      break;
    }
  }
  return modules;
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
  std::optional<std::map<std::uint64_t, ModuleIndex>> modules;

  for (const Address control : all_control_blocks(process)) {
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
      if (!modules) modules = modules_by_tls_index(process);
      TlsHit hit;
      std::uint64_t size = 1;
      if (const auto module = modules->find(index); module != modules->end()) {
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
  for (const auto& [index, owner] : modules_by_tls_index(process)) {
    if (owner != module.index || index > memory.word(*dtv - sizeof(DtvEntry))) continue;
    const auto block = memory.pointer(*dtv + index * sizeof(DtvEntry));
    if (block && memory.mapping_at(*block) != nullptr) return block;
  }
  return std::nullopt;
}

std::optional<int> tid_in_control_block(Memory& memory, Address control) {
  if (!is_control_block(memory, control)) return std::nullopt;
  return memory.read<std::int32_t>(control + memory.architecture().tls.tid);
}

std::optional<int> tid_of_control_block_around(Memory& memory, Address address) {
  const auto blocks =
      control_blocks_in(memory, {(address - kPageSize).align_down(kWordSize), address});
  return blocks.empty() ? std::nullopt : tid_in_control_block(memory, blocks.back());
}

std::map<int, int> tids_by_own_number(Process& process) {
  std::map<int, int> tids;
  for (const ThreadState& thread : process.state().threads) {
    const auto own = thread.thread_pointer
                         ? tid_in_control_block(process.memory(), *thread.thread_pointer)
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
  for (const ThreadState& thread : process.state().threads) {
    const auto stack = thread.tid != process.state().pid ? process.stack_of(thread) : std::nullopt;
    if (!stack) continue;
    const auto blocks =
        control_blocks_in(process.memory(), {stack->end - kControlBlockReach, stack->end});
    if (!blocks.empty()) return blocks.front();
  }
  const std::vector<Address> found = all_control_blocks(process);
  if (found.empty()) return std::nullopt;
  return found.back();
}

}  // namespace mpiwhy
