// Reads one process into a snapshot.
#pragma once

#include <optional>

#include "image/image_store.h"
#include "inspect/cuda/inspect_cuda.h"
#include "inspect/heap/heap_reading.h"
#include "inspect/limits/inspect_surroundings.h"
#include "inspect/values/inspect_values.h"
#include "snapshot/snapshot.h"
#include "target/target.h"

namespace mpiwhy {

// The frame that is selected in a debugger.
struct FrameSelection {
  int tid = 0;
  int number = 0;
  Address pc;
  Address sp;
  std::size_t inlined_inside = 0;  // how many newer frames share its pc and stack pointer
};

// What `mpiwhy run` knows of a process that it holds.
struct Hold {
  ThreadState thread;  // as it was when it came to the hold
  std::optional<Exit> exit;
  int error_number = 0;
  bool was_caught = false;            // a handler of the program's has run
  std::optional<int> mpi_error_code;  // as in MpiOptions
};

struct InspectOptions {
  bool use_replica = true;
  bool system_lines = false;
  bool fingerprints_only = false;  // for a later sample, which only shows what has moved
  HeapReading heap = HeapReading::kIfNeeded;
  bool heap_only = false;  // so MPI, CUDA and the rest are left out
  ValueOptions values;
  bool values_only = false;  // likewise
  std::optional<Address> address;
  std::optional<FrameSelection> selection;
  CudaOptions cuda;
  std::shared_ptr<SharedSurroundings> surroundings = std::make_shared<SharedSurroundings>();
  std::map<int, Hold> holds;  // by pid
  // For a program that is only loaded: the LD_PRELOAD that it would have.
  std::optional<std::string> forecast_preload;
};

Snapshot inspect(Target& target, ImageStore& images, const InspectOptions& options);

}  // namespace mpiwhy
