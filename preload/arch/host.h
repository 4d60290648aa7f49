// What the preloaded libraries need to know of the processor that they run on. Each architecture
// has a folder here, with a host.h that has the same names, and with the stubs in assembly.
#pragma once

#ifdef __aarch64__
#include "preload/arch/aarch64/host.h"
#else
#include "preload/arch/x86_64/host.h"
#endif
