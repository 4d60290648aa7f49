// A real glibc 2.17, as on CentOS 7. scripts/get-test-inputs.sh fetches it.
#pragma once

#include <string>

#include "support/paths.h"

namespace mpiwhy::test {

inline std::string old_sysroot() {
  return real_path(source_path("build/glibc-2.17/x86_64-conda-linux-gnu/sysroot"));
}

}  // namespace mpiwhy::test
