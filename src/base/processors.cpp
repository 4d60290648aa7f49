#include "base/processors.h"

#include <sched.h>

#include <algorithm>
#include <cstring>

namespace mpiwhy {

std::size_t usable_processors() {
  // Each thread parses the libraries for itself, and a login node is shared.
  constexpr int kMaxThreads = 8;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kMaxThreads;  // over 1,024
  return std::min(CPU_COUNT(&allowed), kMaxThreads);
}

void use_all_processors() {
  cpu_set_t all;
  std::memset(&all, -1, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

}  // namespace mpiwhy
