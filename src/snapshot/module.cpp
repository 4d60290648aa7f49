#include "snapshot/module.h"

#include "known/glibc.h"

namespace mpiwhy {

bool Module::is_system_runtime() const {
  return is_glibc() || is_loader || is_ours || (runtime && runtime->kind == Runtime::Kind::kCxx) ||
         is_part_of_glibc(path);
}

}  // namespace mpiwhy
