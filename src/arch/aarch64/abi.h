// AArch64 under Linux, with Arm's procedure call standard.
#pragma once

#include "arch/architecture.h"

namespace mpiwhy::aarch64 {

extern const Architecture kArchitecture;

}  // namespace mpiwhy::aarch64
