#include "base/spawn.h"

#include <spawn.h>

#include <csignal>

#include "base/file.h"

namespace mpiwhy {

Known<pid_t> spawn(const std::vector<std::string>& command,
                   const std::vector<std::string>& environment, const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [theirs, ours] : options.descriptors)
    posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  if (options.closes_other_descriptors) {
    for (const int number : numbered_entries("/proc/self/fd")) {
      if (!options.descriptors.contains(number))
        posix_spawn_file_actions_addclose(&actions, number);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  const int group = options.group == ProcessGroup::kNew          ? POSIX_SPAWN_SETPGROUP
                    : options.group == ProcessGroup::kNewSession ? POSIX_SPAWN_SETSID
                                                                 : 0;
  posix_spawnattr_setflags(&attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | group));
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command.at(0).c_str(), &actions, &attributes,
                   null_terminated(command).data(), null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return Unknown{error_text(error)};
  return pid;
}

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace mpiwhy
