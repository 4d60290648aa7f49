// A process's CUDA: its libraries, the GPUs that it sees, and its contexts on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/certainty.h"
#include "snapshot/frame.h"
#include "snapshot/pointer.h"

namespace mpiwhy {

// An ordinal names no GPU: under Slurm, every rank may have a "device 0" of its own.
struct Gpu {
  std::optional<std::string> uuid;  // "GPU-...", or "MIG-..." for a part of one
  std::optional<std::string> pci;   // "0000:07:00.0"
  std::optional<int> minor;         // the N of /dev/nvidiaN
  std::optional<std::string> model;
  // These come from NVML.
  std::optional<std::uint64_t> total_memory;
  std::optional<std::uint64_t> used_memory;
  std::optional<int> processes;  // anyone's

  bool is_named() const { return uuid || pci || minor; }
  bool is_instance() const { return uuid && uuid->starts_with("MIG-"); }
  // The best of its names.
  std::string name() const;
  void complete_from(const Gpu& other);
};

// Of two on one host. Nothing if they have no kind of name in common.
std::optional<bool> is_same_gpu(const Gpu& a, const Gpu& b);

// The weakest first.
enum class CudaSource : std::uint8_t { kInferred, kQueried, kReported, kRecorded };
std::string_view name_of(CudaSource source);

enum class MpiPhase : std::uint8_t { kBefore, kInInit, kRunning, kInFinalize, kAfter };

// A call of the driver that was recorded.
struct CudaCall {
  std::string function;
  std::uint32_t order = 0;
  int pid = 0;
  int tid = 0;
  int result = 0;
  std::optional<MpiPhase> phase;  // none if MPI is not known to be used
  std::vector<Frame> frames;      // from the first outside the driver and the runtime

  const Frame* caller() const { return frames.empty() ? nullptr : &frames.front(); }
  std::optional<std::string> library() const {
    return frames.empty() ? std::nullopt : frames.front().module;
  }
};

struct CudaContext {
  Gpu gpu;
  std::optional<int> device;  // the process's own ordinal
  std::optional<Address> handle;
  std::optional<bool> primary;
  std::vector<CudaSource> sources;  // all that show it, the strongest first; never empty
  std::string inferred_from;

  std::optional<CudaCall> creator;
  std::optional<CudaCall> ender;
  std::optional<std::vector<int>> current_on;
  // All that the process holds on that GPU. Of several contexts there, the first has it.
  std::optional<std::uint64_t> memory;
  std::optional<std::uint64_t> allocated;  // by calls that were recorded, and not freed since
  bool was_used = false;
  bool through_mps = false;

  CudaSource source() const { return sources.front(); }
  Certainty certainty() const {
    return source() == CudaSource::kInferred ? Certainty::kLikely : Certainty::kProved;
  }
  bool is_current_on(int tid) const;
  bool is_known_unused() const { return creator && !was_used && current_on && current_on->empty(); }
};

struct CudaRuntime {
  std::string module;
  std::optional<std::string> version;
  bool is_static = false;
};

// MPI, or UCX under it.
struct TransportLayer {
  std::string name;
  std::string module;
  std::optional<bool> takes_device_pointers;
  std::string reason;  // completes "NAME cannot take device pointers: ..."
  std::string remedy;
};

struct VisibleDevices {
  bool is_known = false;             // the environment could be read
  std::optional<std::string> value;  // of CUDA_VISIBLE_DEVICES, now
  bool changed_after_init = false;
  std::optional<std::string> value_at_init;
  std::optional<std::vector<Gpu>> gpus;  // by ordinal
  std::string unknown_because;
};

// A thread that is known to have no current context.
struct UnboundThread {
  int tid = 0;
  CudaSource source = CudaSource::kRecorded;
  std::optional<CudaCall> failed;  // for that reason
};

struct CudaState {
  std::optional<std::string> driver;
  std::optional<std::string> driver_version;  // "550.54.15"
  std::optional<std::string> driver_api;      // "12.4"
  std::optional<std::string> stub_because;    // set if the driver is the toolkit's stub
  bool stub_is_seen = true;                   // otherwise it is only what the library path leads to
  bool stub_was_called = false;
  std::vector<CudaRuntime> runtimes;
  std::vector<TransportLayer> layers;
  VisibleDevices visible;
  std::vector<Gpu> node_gpus;  // as far as they are known

  bool is_initialized = false;      // is seen to be
  bool may_be_initialized = false;  // a thread of the driver's has lost its name, in a core
  std::optional<MpiPhase> phase;    // now, by the records
  std::optional<CudaCall> init;
  std::optional<CudaCall> failed_init;
  std::vector<CudaContext> contexts;
  std::vector<CudaContext> ended;
  std::optional<CudaSource> all_shown_by;  // without it, there may be more contexts
  std::vector<UnboundThread> unbound;

  std::optional<CudaCall> call_after_fork;  // this process's, or one of its children's
  bool looks_forked = false;                // it has a parent's mappings, but no driver threads
  std::optional<Pointer> fault;             // set if the crash's address may be device memory
};

}  // namespace mpiwhy
