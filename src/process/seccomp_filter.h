// Builds the seccomp filter of a process that runs code which is not ours.
#pragma once

#include <seccomp.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace mpiwhy {

class SeccompFilter {
 public:
  // `otherwise` is the action for a call that has no rule.
  explicit SeccompFilter(std::uint32_t otherwise);

  void add(std::uint32_t action, int call, const std::vector<scmp_arg_cmp>& tests = {});

  // The BPF instructions. Nothing if any step has failed.
  std::optional<std::string> program() const;

 private:
  std::unique_ptr<void, decltype(&seccomp_release)> filter_;
  bool is_whole_;
};

}  // namespace mpiwhy
