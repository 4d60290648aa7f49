// What the recorder keeps about CUDA, in the process's memory. docs/development.md describes it.
//
// Cores hold these bytes, and later releases must read them: a change of layout needs a new
// version, and a reader for the old one. A field may be added in bytes that were spare, if what
// older recorders left there means "none".
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace mpiwhy::records {

inline constexpr std::uint64_t kCudaMagic = 0x5543'594857'49504d;  // "MPIWHYCU"
inline constexpr std::uint32_t kCudaVersion = 1;
inline constexpr std::uint8_t kNoModule = UINT8_MAX;
inline constexpr std::uint8_t kNoDevice = UINT8_MAX;
inline constexpr std::uint16_t kNoContext = UINT16_MAX;
inline constexpr std::size_t kMaxFrames = 40;

// Its text may fill it, without a terminator.
template <std::size_t Size>
using Text = std::array<char, Size>;

enum class MpiPhase : std::uint8_t { kBefore, kInInit, kRunning, kInFinalize, kAfter };

struct Call {
  std::uint32_t order;  // counts from 1; 0 if there was no such call
  std::int32_t pid;
  std::int32_t tid;
  std::int32_t result;
  Text<32> function;
  MpiPhase phase;
  std::uint8_t frame_count;
  std::array<std::uint8_t, kMaxFrames> modules;  // into CudaRecords::modules, or kNoModule
  std::array<std::uint64_t, kMaxFrames> frames;  // return addresses, innermost first
};

struct Context {
  enum class State : std::uint8_t { kUnused, kLive, kEnded, kInherited };

  std::uint64_t handle;
  std::int32_t device;
  State state;
  bool primary;
  bool was_used;  // it has had memory, or was current on the thread that ended it
  Call created;
  Call ended;
};

struct Thread {
  std::int32_t tid;
  std::uint32_t depth;   // of its stack of contexts, which may be more than is kept
  std::uint32_t failed;  // the order of its last call that lacked a context, until it binds one
  std::array<std::uint64_t, 8> stack;
};

// A part of a GPU. It retains the primary context, and stands for that under a handle of its own.
struct GreenContext {
  std::uint64_t green_handle;
  std::uint64_t handle;  // what threads make current; 0 until it has been asked for
  std::int32_t device;
  std::uint32_t is_live;
};

// Where a block lies that belongs to no context: one from a pool, or from cuMemMap.
struct Location {
  // Older recorders wrote 0 or 255, for every block. Any value not named here means kOfContext.
  enum class Kind : std::uint8_t { kOfContext, kDevice, kHost, kUnknown };

  Kind kind;
  std::uint8_t device;  // of kDevice; may be kNoDevice

  bool outlives_context() const { return kind >= Kind::kDevice && kind <= Kind::kUnknown; }
};

struct Allocation {
  std::uint64_t address;
  std::uint64_t size;
  // Into CudaRecords::contexts, or past their end. If the block outlives it, it only counts there.
  std::uint16_t context;
  Location location;
  std::uint32_t managed;
};

struct Device {
  std::array<std::uint8_t, 16> uuid;  // zero if unknown
  Text<16> pci;
  std::int32_t minor;  // negative if unknown
  std::int32_t retains;
};

// A library may be unloaded before its frames are looked at.
struct Module {
  std::uint64_t bias;
  Text<248> path;  // its end, if it is longer; empty for the program
};

struct alignas(4096) CudaRecords {
  std::uint64_t magic;
  std::uint32_t version;
  std::uint32_t size;

  std::uint32_t calls;
  std::int32_t driver_version;
  std::uint32_t mpi_depth;  // a profiler's MPI_Init calls PMPI_Init, and may go on after it
  MpiPhase phase;
  bool is_fork_of_initialized;  // an ancestor had initialized CUDA
  bool has_devices;             // the driver has been asked for them
  bool has_visible_devices;     // CUDA_VISIBLE_DEVICES was set, at that time
  // What did not fit.
  std::uint32_t lost_contexts;
  std::uint32_t lost_threads;
  std::uint32_t lost_allocations;

  std::uint32_t device_count;
  std::uint32_t module_count;
  std::uint32_t thread_count;
  std::uint32_t allocation_count;
  std::uint32_t green_count;
  std::uint64_t allocations_seen;

  // The address of a Call that is shared with forked children: the first that one of them made.
  std::uint64_t call_after_fork;
  Call initialized;      // the first cuInit that worked
  Call failed_init;      // the last that did not
  Call without_context;  // the last call that failed for want of a current context
  Text<256> stub;        // the driver's path, if it has said that it is the stub
  Text<1024> visible_devices;

  std::array<Device, 64> devices;
  std::array<Module, 128> modules;
  std::array<Context, 256> contexts;
  std::array<Thread, 4096> threads;
  std::array<Allocation, 16384> allocations;
  std::array<GreenContext, 120> greens;
};

static_assert(sizeof(Call) == 416 && sizeof(Context) == 848 && sizeof(Thread) == 80 &&
                  sizeof(Allocation) == 24 && offsetof(CudaRecords, allocations_seen) == 64 &&
                  offsetof(CudaRecords, greens) == 975920 && sizeof(CudaRecords) == 978944,
              "this is the layout of version 1");

}  // namespace mpiwhy::records
