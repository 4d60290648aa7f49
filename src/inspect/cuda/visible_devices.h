// Works out which GPUs CUDA_VISIBLE_DEVICES names, as the driver would.
#pragma once

#include <vector>

#include "base/error.h"
#include "inspect/environment.h"
#include "snapshot/cuda.h"

namespace mpiwhy {

// Unlike for other variables, empty is not the same as unset.
std::optional<std::string> visible_devices_in(const Environment& environment);

// By ordinal. `gpus` are in the order of their PCI addresses. If `numbers_unknown_because` is not
// empty, the process may count them otherwise, and only UUIDs are resolved.
Known<std::vector<Gpu>> resolve_visible_devices(const Environment& environment,
                                                const std::vector<Gpu>& gpus,
                                                std::string numbers_unknown_because = {});

}  // namespace mpiwhy
