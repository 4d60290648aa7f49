// Names the process's devices, so that a core can say which GPU an ordinal was.
#pragma once

#include "preload/recorder/cuda_records.h"

namespace mpiwhy::recorder {

// `driver` is any address in the driver. It makes only calls that read.
void ask_for_devices(const void* driver, records::CudaRecords& kept);

}  // namespace mpiwhy::recorder
