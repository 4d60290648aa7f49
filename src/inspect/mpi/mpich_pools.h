// MPICH keeps its objects in pools that it does not export. A pool is found by its shape: every
// object starts with its own handle.
#pragma once

#include <map>
#include <vector>

#include "process/process.h"

namespace mpiwhy::mpich {

// A handle has its storage class in the top two bits, and its kind in the next four.
inline constexpr std::uint32_t kCommunicatorKind = 0x1;
inline constexpr std::uint32_t kRequestKind = 0xb;

// The blocks that a pool has allocated.
struct PoolBlocks {
  Address list;
  std::int32_t count = 0;
};

// From an MPIR_Object_alloc_t.
struct Pool {
  Address blocks;  // where its PoolBlocks are
  std::uint32_t kind = 0;
  std::uint32_t object_size = 0;
  Address direct;  // the block among the library's variables
  std::uint32_t direct_count = 0;
};

// The start of MPIR_Request.
inline constexpr std::uint64_t kRequestType = 8;
inline constexpr std::uint64_t kRequestCounter = 16;  // points at the number of parts that are left
enum RequestType : std::uint32_t {
  kSend = 1,
  kReceive = 2,
  kPersistentSend = 3,
  kPersistentReceive = 4
};

// Those of communicators and of requests.
std::vector<Pool> find_pools(Memory& memory, const LoadedModule& library);

// The objects that are in use, by handle.
std::map<std::uint32_t, Address> objects_in(Memory& memory, const Pool& pool);

}  // namespace mpiwhy::mpich
