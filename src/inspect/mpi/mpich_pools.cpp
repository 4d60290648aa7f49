#include "inspect/mpi/mpich_pools.h"

#include <set>

namespace mpiwhy::mpich {
namespace {

constexpr std::uint32_t kDirect = 2;
constexpr std::uint32_t kFirstOfPool = 1U << 12U;  // the bits of a handle below count in its block
constexpr std::uint32_t kMaxObjectSize = 1U << 16U;
constexpr std::uint64_t kMaxEndSearched = 16U << 20U;
constexpr std::uint64_t kMaxPoolHead = 48;
constexpr std::uint32_t kMaxObjects = 1U << 20U;

struct ObjectHead {
  std::uint32_t handle;
  std::int32_t references;
};

// Before the pointer to the direct block come a flag that the pool is in use, its other blocks, a
// few counts that vary between releases, and then the objects' kind and size.
std::optional<Pool> pool_around(Memory& memory, Address where, Address direct) {
  const auto number = [&](Address at) { return memory.read<std::uint32_t>(at).value_or(0); };
  for (const Address kind_at : {where - kWordSize, where - kWordSize - kHalfWord}) {
    const std::uint32_t kind = number(kind_at);
    const std::uint32_t size = number(kind_at + kHalfWord);
    // These come first: to follow each of the library's pointers would read most of its code.
    if ((kind != kRequestKind && kind != kCommunicatorKind) || size == 0 || size > kMaxObjectSize)
      continue;
    const std::uint32_t first = number(direct);
    if (first >> 30U != kDirect || (first >> 26U & 0xfU) != kind || first % kFirstOfPool != 0 ||
        number(direct + size) != first + 1)
      continue;
    for (Address blocks = where - 3 * kWordSize; blocks >= where - kMaxPoolHead;
         blocks = blocks - kWordSize) {
      if (number(blocks - kWordSize) == 1)
        return Pool{blocks, kind, size, direct, number(where + kWordSize)};
    }
  }
  return std::nullopt;
}

// The library may have hundreds of megabytes of variables. Without symbols, both ends are searched.
std::vector<Range> places_of_pools(const LoadedModule& library) {
  struct PoolSymbols : std::vector<Symbol> {};
  const auto& symbols = library.image->facts<PoolSymbols>([&] {
    const SymbolTable table = SymbolTable::of(library.image->file());
    const auto requests = table.find("MPIR_Request_mem");
    const auto communicators = table.find("MPIR_Comm_mem");
    return requests && communicators ? PoolSymbols{{*requests, *communicators}} : PoolSymbols();
  });
  std::vector<Range> ranges;
  for (const Symbol& each : symbols)
    ranges.push_back({library.place(each.address),
                      library.place(each.address + std::min(each.size, kMaxEndSearched))});
  if (!ranges.empty()) return ranges;
  for (const Range start : library.searchable_data()) {
    ranges.push_back(start);
    const Elf64_Phdr* load = library.load_at(start.start);
    const Address end = load != nullptr ? library.place(load->p_vaddr + load->p_memsz) : start.end;
    if (end > start.end) ranges.push_back({std::max(start.end, end - kMaxEndSearched), end});
  }
  return ranges;
}

}  // namespace

std::vector<Pool> find_pools(Memory& memory, const LoadedModule& library) {
  std::vector<Pool> pools;
  for (const Range data : places_of_pools(library)) {
    memory.scan(data, [&](Address where, std::uint64_t value) {
      if (const auto pool = library.contains(Address(value))
                                ? pool_around(memory, where, Address(value))
                                : std::nullopt)
        pools.push_back(*pool);
      return true;
    });
  }
  return pools;
}

std::map<std::uint32_t, Address> objects_in(Memory& memory, const Pool& pool) {
  std::set<Address> blocks = {pool.direct};
  const PoolBlocks others = memory.read<PoolBlocks>(pool.blocks).value_or(PoolBlocks());
  for (std::int32_t i = 0; i < others.count && blocks.size() < kMaxObjects; ++i) {
    const auto block = memory.pointer(others.list + i * kWordSize);
    if (!block || !blocks.insert(*block).second) break;
  }
  std::map<std::uint32_t, Address> objects;
  for (const Address block : blocks) {
    const std::uint32_t first = memory.read<std::uint32_t>(block).value_or(0);
    const std::uint32_t count = block == pool.direct ? pool.direct_count : kMaxObjects;
    for (std::uint32_t i = 0; i < count && first != 0; ++i) {
      const Address object = block + std::uint64_t{i} * pool.object_size;
      const auto head = memory.read<ObjectHead>(object);
      if (!head || head->handle != first + i) break;
      if (head->references > 0) objects[head->handle] = object;
    }
  }
  return objects;
}

}  // namespace mpiwhy::mpich
