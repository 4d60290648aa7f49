#include "inspect/cuda/sightings.h"

#include <algorithm>
#include <set>

#include "base/containers.h"

namespace mpiwhy {
namespace {

using Contexts = std::vector<CudaContext>;

bool is_on(const CudaContext& context, const Gpu& gpu) {
  return is_same_gpu(context.gpu, gpu) == true;
}

void back_up(Contexts& contexts, const CudaContext& sighting) {
  bool is_first = true;
  for (CudaContext& context : contexts) {
    if (!is_on(context, sighting.gpu)) continue;
    context.gpu.complete_from(sighting.gpu);
    add_once(context.sources, sighting.source());
    std::sort(context.sources.begin(), context.sources.end(), std::greater());
    context.through_mps = context.through_mps || sighting.through_mps;
    if (std::exchange(is_first, false) && sighting.memory) context.memory = sighting.memory;
  }
}

// An ordinal is resolved through CUDA_VISIBLE_DEVICES only if no sighting contradicts the result.
void name_by_ordinal(Contexts& contexts, const Contexts& sightings,
                     const std::vector<Gpu>& resolved) {
  for (CudaContext& context : contexts) {
    if (context.gpu.is_named() ||
        static_cast<std::size_t>(context.device.value_or(-1)) >= resolved.size())
      continue;
    const Gpu& gpu = resolved[*context.device];
    const auto is_elsewhere = [&](const CudaContext& each) {
      return is_same_gpu(each.gpu, gpu) == false;
    };
    if (sightings.empty() || !all_of(sightings, is_elsewhere)) context.gpu = gpu;
  }
}

}  // namespace

void name_gpu(Gpu& gpu, const std::vector<Gpu>& known) {
  const auto is_it = [&](const Gpu& each) { return is_same_gpu(gpu, each) == true; };
  if (std::count_if(known.begin(), known.end(), is_it) == 1)
    gpu.complete_from(*find_first(known, is_it));
}

void add_sightings(Contexts sightings, const std::vector<Gpu>& resolved, Contexts& contexts) {
  name_by_ordinal(contexts, sightings, resolved);
  std::vector<CudaContext*> unmatched;  // these may be the new sightings, under other names
  for (CudaContext& context : contexts) {
    const auto is_there = [&](const CudaContext& each) { return is_on(context, each.gpu); };
    const auto may_be_there = [&](const CudaContext& each) {
      return !is_same_gpu(context.gpu, each.gpu);
    };
    if (find_first(sightings, is_there) == nullptr &&
        find_first(sightings, may_be_there) != nullptr)
      unmatched.push_back(&context);
  }
  Contexts fresh;
  for (CudaContext& sighting : sightings) {
    const auto is_there = [&](const CudaContext& each) { return is_on(each, sighting.gpu); };
    if (find_first(contexts, is_there) != nullptr) {
      back_up(contexts, sighting);
    } else {
      fresh.push_back(std::move(sighting));
    }
  }
  std::set<std::string> devices;
  for (const CudaContext* each : unmatched)
    devices.insert(each->device ? std::to_string(*each->device) : each->gpu.name());
  if (devices.size() == 1 && fresh.size() == 1) {
    for (CudaContext* context : unmatched) context->gpu.complete_from(fresh.front().gpu);
    back_up(contexts, fresh.front());
  } else if (fresh.size() > devices.size()) {
    contexts.insert(contexts.end(), fresh.begin(), fresh.end());
  }
}

}  // namespace mpiwhy
