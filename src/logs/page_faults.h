// What the code in a kernel's line says of a page fault.
#pragma once

#include <cstdint>
#include <optional>

#include "snapshot/crash.h"

namespace mpiwhy::logs {

struct PageFault {
  Access access = Access::kRead;
  bool was_denied = false;  // the page is there
};

// From x86-64's "error 6".
PageFault page_fault_of_error_code(std::uint64_t code);

// From AArch64's "ESR 0x92000044". Nothing if that is another kind of exception.
std::optional<PageFault> page_fault_of_syndrome(std::uint64_t syndrome);

}  // namespace mpiwhy::logs
