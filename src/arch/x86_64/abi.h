// x86-64 under Linux, with the System V ABI.
#pragma once

#include "arch/architecture.h"

namespace mpiwhy::x86_64 {

extern const Architecture kArchitecture;

}  // namespace mpiwhy::x86_64
