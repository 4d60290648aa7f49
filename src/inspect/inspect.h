// Reads one process into a snapshot.
#pragma once

#include <optional>

#include "image/image_store.h"
#include "inspect/cuda/inspect_cuda.h"
#include "model/snapshot.h"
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

struct InspectOptions {
  bool use_replica = true;
  bool system_lines = false;
  bool fingerprints_only = false;  // for a later sample, which only shows what has moved
  std::optional<Address> address;
  std::optional<FrameSelection> selection;
  CudaOptions cuda;
};

Snapshot inspect(Target& target, ImageStore& images, const InspectOptions& options);

}  // namespace mpiwhy
