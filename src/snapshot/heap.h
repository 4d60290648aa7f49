// What a process has done wrong with its memory, and what it uses that for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/crash.h"
#include "snapshot/storage.h"

namespace mpiwhy {

// The memory that an MPI call uses of one of its buffers.
struct BufferUse {
  std::string call;       // "MPI_Gather"; empty for a request whose call is unknown
  std::string parameter;  // "recvbuf"
  std::string datatype;   // empty if it has no name
  Range range;
  std::uint64_t count = 0;  // 0 if it is unknown
  std::uint64_t ranks = 1;  // by which the count is multiplied; 0 if the call lists counts
  std::uint64_t element_bytes = 0;
  HeapSite site;
};

struct MemoryMisuse {
  enum class Kind : std::uint8_t {
    kOverrun,
    kUnderrun,
    kNegativeLength,  // given to memset, memcpy or the like
    kTouchedFreed,
    kThroughFreed,  // a pointer was read from a freed block, and then used
    kSecondFree,
    kInteriorFree,
    kBufferTooSmall,
    kBufferFreed,  // before the call
    kFreedInRequest,
    kFrameLeftInRequest,
  };
  // How it ties in with the end of the process.
  enum class Link : std::uint8_t {
    kNone,
    kInferred,  // it was found in memory, and would lead to such a crash
    kFault,     // the faulting access is the misuse, or uses what that has spoilt
    kStopped,   // `--heap` has stopped the process for it
  };

  Kind kind = Kind::kOverrun;
  Link link = Link::kNone;
  Certainty certainty = Certainty::kLikely;
  Storage storage;
  std::optional<Access> access;
  std::optional<Range> touched;
  bool is_caught_in_act = false;    // the crashed thread's stack is that of the access
  std::string contents;             // what the bytes there look like: "doubles, such as 1.5"
  std::optional<HeapSite> noticed;  // the call in which `--heap` saw it
  std::optional<BufferUse> buffer;
  std::vector<std::string> notes;  // how it is known
};

struct AllocatorUse {
  std::string path;
  std::optional<std::uint64_t> in_use;  // by blocks that are not freed
  std::optional<std::uint64_t> held;    // from the system
  std::string unknown_because;
};

// Live blocks of one site, one size, one library or one kind of MPI object.
struct BlockGroup {
  std::uint64_t blocks = 0;
  std::optional<std::uint64_t> bytes;
  std::optional<std::uint64_t> unreachable;  // how many of them nothing points to
  std::optional<std::uint64_t> releases;     // how many more have been freed
  std::string name;                          // a library's path, or "datatypes"
  HeapSite site;

  bool is_lost() const { return unreachable > blocks / 2; }
};

// A live process took more memory from each sample to the next.
struct Growth {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  double seconds = 0;
  int samples = 0;
};

struct HeapUse {
  enum class Mode : std::uint8_t { kPlain, kRedZones, kGuard };

  Mode mode = Mode::kPlain;
  std::uint64_t guarded_blocks = 0;
  std::uint64_t unguarded_blocks = 0;  // for which guard pages were wanted, but did not fit
  std::uint64_t watched_size = 0;

  // The rest is read only on request, at a limit, or if the process grows.
  std::vector<AllocatorUse> allocators;
  // Each list has the largest first. The first two need `--heap`.
  std::vector<BlockGroup> sites;
  std::vector<BlockGroup> libraries;
  std::vector<BlockGroup> sizes;
  std::vector<BlockGroup> mpi_objects;
  bool was_searched = false;  // for leaks
  std::optional<Growth> growth;

  bool lacks_watchpoints = false;  // on this architecture

  bool is_followed() const { return mode != Mode::kPlain; }
  std::uint64_t bytes_in_use() const {
    std::uint64_t total = 0;
    for (const AllocatorUse& each : allocators) total += each.in_use.value_or(0);
    return total;
  }
};

}  // namespace mpiwhy
