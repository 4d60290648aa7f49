// What the recorder keeps about MPI, in the process's memory. docs/development.md describes it.
//
// Cores hold these bytes, and later releases must read them: a change of layout needs a new
// version, and a reader for the old one.
#pragma once

#include <array>
#include <cstdint>

namespace mpiwhy::records {

inline constexpr std::uint64_t kMpiMagic = 0x504d'594857'49504d;  // "MPIWHYMP"
inline constexpr std::uint32_t kMpiVersion = 1;
// In the two tables that are hashed by handle.
inline constexpr std::uint64_t kNeverUsed = 0;
inline constexpr std::uint64_t kGivenUp = 1;

using FunctionNumber = std::uint8_t;  // into MpiRecords::functions, counted from 1

struct MpiThread {
  std::int32_t tid;
  FunctionNumber function;  // that it is in; 0 if none
  std::uint64_t calls;
  std::uint64_t round;  // of its collective, counted from 1; 0 if unknown
  std::array<std::uint64_t, 12> arguments;
};

struct MpiCommunicator {
  std::uint64_t handle;
  std::uint64_t collectives;             // that this process has begun on it
  std::uint64_t lineage;                 // the same in all its members; 0 if unknown
  std::array<FunctionNumber, 8> recent;  // by round, modulo their number
};

// From its start until a wait or a test has shown it to be complete.
struct MpiRequest {
  enum class Kind : std::uint8_t { kSend, kReceive, kCollective };

  std::uint64_t handle;
  std::uint64_t communicator;
  std::uint64_t buffer;  // for a collective, its round
  std::uint64_t count;
  std::uint64_t datatype;
  std::int32_t peer, tag;
  Kind kind;
  FunctionNumber function;
  bool is_persistent;
  bool is_active;
  // While a wait or a test has it: its place in that call's array, and the call's next request.
  std::uint32_t place;
  std::uint64_t next;
};

struct alignas(4096) MpiRecords {
  std::uint64_t magic;
  std::uint32_t version;
  std::uint32_t size;

  std::uint32_t thread_count;
  // What did not fit.
  std::uint32_t lost_threads;
  std::uint32_t lost_requests;
  std::uint32_t lost_collectives;

  std::array<std::array<char, 32>, 255> functions;  // "Isend"
  std::array<MpiThread, 512> threads;
  std::array<MpiCommunicator, 1024> communicators;
  std::array<MpiRequest, 4096> requests;
};

static_assert(sizeof(MpiThread) == 120 && sizeof(MpiCommunicator) == 32 &&
                  sizeof(MpiRequest) == 64 && sizeof(MpiRecords) == 364544,
              "this is the layout of version 1");

}  // namespace mpiwhy::records
