// The messages between the engine and a replica. The replica has no libc, so these are plain words.
#pragma once

#include <cstdint>

namespace mpiwhy::replica_protocol {

// The replica's own code and data lie here, far from where Linux and allocators put things.
inline constexpr std::uint64_t kOwnStart = MPIWHY_REPLICA_ADDRESS;
inline constexpr std::uint64_t kOwnEnd = kOwnStart + (16ULL << 20U);
// One page, of any size, for a call's strings and results. Its first bytes travel with the call and
// the reply.
inline constexpr std::uint64_t kScratch = kOwnEnd - 65536;
inline constexpr std::uint64_t kScratchSize = 2048;
// This word holds a function that allocates as operator new does, from a heap of the replica's own.
inline constexpr std::uint64_t kAllocator = kScratch + kScratchSize;
inline constexpr std::uint64_t kMaxFilterLength = 256;

// Followed by the seccomp filter's instructions, and then by the ranges.
struct Setup {
  std::uint64_t page_size;
  std::uint64_t address_space_end;
  std::uint64_t thread_pointer;
  std::uint64_t filter_length;
  std::uint64_t range_count;
  std::uint64_t uid;  // to change to, with the group, unless it is 0
  std::uint64_t gid;
  std::uint64_t may_stay_root;  // if that fails, as where a user namespace has no other user
};

struct AddressRange {
  std::uint64_t start;
  std::uint64_t size;
};

// Followed by the scratch bytes. Without a function, the result is the word at the first argument.
// With kCopy, the scratch gets the bytes at the first argument, as many as the second says, and the
// result is 0 if they are not mapped. They must lie in one page, which must not be one that is
// still to be served.
inline constexpr std::uint64_t kCopy = 1;
struct Call {
  std::uint64_t function;
  std::uint64_t arguments[8];  // NOLINT(modernize-avoid-c-arrays): no library in the replica
};

enum class Event : std::uint64_t {
  kReady,
  kSetupFailed,  // the value is an errno
  kNeedsPage,    // the value is its address; the answer is its bytes
  kReturned,     // the value is the result; the scratch bytes follow
  kSystemCall,   // the value is the number of a call that is forbidden
  kSignal,       // the value is its number
};

struct Report {
  Event event;
  std::uint64_t value;
};

}  // namespace mpiwhy::replica_protocol
