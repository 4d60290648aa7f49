#include "snapshot/crash.h"

#include <array>

namespace mpiwhy {

std::string signal_name(int number) {
  // Linux's numbers, which are the same on every architecture that we read.
  constexpr std::array kNames = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};
  if (number < 1 || number > static_cast<int>(kNames.size())) return fmt::format("SIG{}", number);
  return fmt::format("SIG{}", kNames.at(number - 1));
}

std::string_view name_of(Access access) {
  if (access == Access::kRead) return "read";
  return access == Access::kWrite ? "write" : "execute";
}

}  // namespace mpiwhy
