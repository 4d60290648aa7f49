// What mappings, threads and stacks suggest about contexts. None of these signs is proof.
#pragma once

#include <span>
#include <vector>

#include "snapshot/snapshot.h"
#include "target/target.h"

namespace mpiwhy {

struct CudaSigns {
  bool is_initialized = false;
  bool may_be_initialized = false;
  bool looks_forked = false;
  std::vector<int> opened_minors;     // every GPU that is mapped at all, sorted
  std::vector<CudaContext> contexts;  // one for each GPU, or one whose GPU is unknown
};

CudaSigns infer_cuda(std::span<const Mapping> mappings, std::span<const Thread> threads);

bool is_unified_memory_device(std::string_view path);

}  // namespace mpiwhy
