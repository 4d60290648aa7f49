#include "logs/page_faults.h"

namespace mpiwhy::logs {

PageFault page_fault_of_error_code(std::uint64_t code) {
  constexpr std::uint64_t kWasDenied = 1;
  constexpr std::uint64_t kWasWrite = 2;
  constexpr std::uint64_t kWasFetch = 0x10;
  return {(code & kWasFetch) != 0   ? Access::kExecute
          : (code & kWasWrite) != 0 ? Access::kWrite
                                    : Access::kRead,
          (code & kWasDenied) != 0};
}

std::optional<PageFault> page_fault_of_syndrome(std::uint64_t syndrome) {
  // From Linux's asm/esr.h.
  constexpr std::uint64_t kInstructionAbort = 0x20;
  constexpr std::uint64_t kDataAbort = 0x24;
  constexpr std::uint64_t kWasWrite = 0x40;
  constexpr std::uint64_t kStatusWithoutLevel = 0x3c;
  constexpr std::uint64_t kTranslationFault = 0x04;
  constexpr std::uint64_t kPermissionFault = 0x0c;
  const std::uint64_t kind = syndrome >> 26U & 0x3fU;
  const std::uint64_t status = syndrome & kStatusWithoutLevel;
  if ((kind != kInstructionAbort && kind != kDataAbort) ||
      (status != kTranslationFault && status != kPermissionFault))
    return std::nullopt;
  return PageFault{kind == kInstructionAbort     ? Access::kExecute
                   : (syndrome & kWasWrite) != 0 ? Access::kWrite
                                                 : Access::kRead,
                   status == kPermissionFault};
}

}  // namespace mpiwhy::logs
