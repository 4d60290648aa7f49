// The debuggers' names for the registers of the machine that we are built for.
#pragma once

#include "arch/aarch64/registers.h"
#include "arch/x86_64/registers.h"

namespace mpiwhy {

inline constexpr const DebuggerNames& kHostNames = MPIWHY_HOST::kDebuggerNames;

}  // namespace mpiwhy
