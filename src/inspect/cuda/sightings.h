// Joins what each source has seen into one list of contexts, each on a GPU with a name.
#pragma once

#include <vector>

#include "snapshot/cuda.h"

namespace mpiwhy {

// Fills in the GPU's missing identifiers, if exactly one GPU of the list matches it.
void name_gpu(Gpu& gpu, const std::vector<Gpu>& known);

// A sighting says only that the process has some context on a GPU. It confirms the contexts that
// are known there, and is otherwise a context of its own. `resolved` gives the GPUs that ordinals
// should mean.
void add_sightings(std::vector<CudaContext> sightings, const std::vector<Gpu>& resolved,
                   std::vector<CudaContext>& contexts);

}  // namespace mpiwhy
