#include "process/seccomp_filter.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

namespace mpiwhy {

SeccompFilter::SeccompFilter(std::uint32_t otherwise)
    : filter_(seccomp_init(otherwise), &seccomp_release), is_whole_(filter_ != nullptr) {}

void SeccompFilter::add(std::uint32_t action, int call, const std::vector<scmp_arg_cmp>& tests) {
  is_whole_ = is_whole_ &&
              seccomp_rule_add_array(filter_.get(), action, call, tests.size(), tests.data()) == 0;
}

std::optional<std::string> SeccompFilter::program() const {
  const Descriptor file(memfd_create("filter", MFD_CLOEXEC));
  if (!is_whole_ || !file || seccomp_export_bpf(filter_.get(), file.get()) != 0 ||
      lseek(file.get(), 0, SEEK_SET) != 0)
    return std::nullopt;
  return read_to_end(file.get());
}

}  // namespace mpiwhy
