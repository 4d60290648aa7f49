#include "inspect/mpi/mpich_pools.h"

#include <set>

namespace mpiwhy::mpich {
namespace {

constexpr std::uint32_t kDirect = 2;
constexpr std::uint32_t kMaxObjects = 1U << 20U;

struct ObjectHead {
  std::uint32_t handle;
  std::int32_t references;
};

}  // namespace

std::vector<Pool> find_pools(Memory& memory, const LoadedModule& library) {
  std::vector<Pool> pools;
  for (const Range data : library.searchable_data()) {
    memory.scan(data, [&](Address where, std::uint64_t value) {
      if (!data.contains(Address(value))) return true;
      const auto pool = memory.read<Pool>(where - offsetof(Pool, direct));
      if (pool && (pool->kind == kRequestKind || pool->kind == kCommunicatorKind) &&
          memory.read<std::uint32_t>(pool->direct) == (kDirect << 30U | pool->kind << 26U)) {
        pools.push_back(*pool);
        pools.back().place = where - offsetof(Pool, direct);
      }
      return true;
    });
  }
  return pools;
}

std::map<std::uint32_t, Address> objects_in(Memory& memory, const Pool& pool) {
  std::set<Address> blocks = {pool.direct};
  for (std::int32_t i = 0; i < pool.block_count && blocks.size() < kMaxObjects; ++i) {
    const auto block = memory.pointer(pool.blocks + i * kWordSize);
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
