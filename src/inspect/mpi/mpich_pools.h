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

// MPIR_Object_alloc_t, from its list of further blocks on.
struct Pool {
  Address blocks;
  std::int32_t block_count, allocated, available;
  std::uint32_t kind, object_size, padding;
  Address direct;
  std::uint32_t direct_count;
  Address place;  // ours: where all that is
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
