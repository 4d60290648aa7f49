// Gives this library to each program that the process starts, even where a script has set
// LD_PRELOAD anew.
#include <alloca.h>
#include <linux/limits.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>

#include "preload/hold/monitor_client.h"
#include "preload/hold/srun_exports.h"

namespace mpiwhy::preload {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";

// "LD_PRELOAD=", then our libraries, each with a colon.
constinit std::array<char, 2 * PATH_MAX> our_preload{};

// This may run after vfork, so it allocates only on the stack.
template <typename Call>
int with_our_preload(Strings environment, Call call) {
  const std::string_view ours = our_preload.data();
  std::size_t count = 0;
  const char* preload = nullptr;

  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    const std::string_view entry = environment[count];
    if (entry.starts_with(kPreload)) preload = entry.data();
  }
  const std::string_view theirs = preload != nullptr ? preload : kPreload;
  if (ours.empty() || value_in(environment, kVariable) == nullptr ||
      theirs.starts_with({ours.data(), ours.size() - 1}))
    return call(environment);

  auto* joined = static_cast<char*>(alloca(ours.size() + theirs.size()));
  std::memcpy(joined, ours.data(), ours.size());
  std::memcpy(joined + ours.size(), theirs.data() + kPreload.size(),
              theirs.size() - kPreload.size() + 1);
  auto** copy = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  for (std::size_t i = 0; i < count; ++i)
    copy[i] = environment[i] == preload ? joined : environment[i];
  copy[count] = preload == nullptr ? joined : nullptr;
  copy[count + 1] = nullptr;
  return call(copy);
}

void note_our_preload(std::string_view entry) {
  std::size_t end = kPreload.size();
  while (end < entry.size()) {
    const std::size_t next = std::min(entry.find(':', end), entry.size());
    if (entry.find("/libmpiwhy-", end) >= next) break;
    end = next + 1;
  }
  if (end == kPreload.size() || end >= our_preload.size()) return;
  std::memcpy(our_preload.data(), entry.data(), end - 1);
  our_preload[end - 1] = ':';
}

using Exec = Next<int(const char*, Strings, Strings)>;
using Spawn = Next<int(pid_t*, const char*, const posix_spawn_file_actions_t*,
                       const posix_spawnattr_t*, Strings, Strings)>;
constinit Exec next_execve("execve");
constinit Exec next_execvpe("execvpe");
constinit Spawn next_spawn("posix_spawn");
constinit Spawn next_spawnp("posix_spawnp");

template <typename Call>
int start_with_preload(const char* program, Strings arguments, Strings environment, Call call) {
  std::string_view libraries = after(our_preload.data(), kPreload.size());
  if (!libraries.empty()) libraries.remove_suffix(1);
  return with_our_preload(environment, [&](Strings whole) {
    return with_srun_exports(program, arguments, whole, libraries, call);
  });
}

// Warns the monitor at once, since the rank may crash before a search would find it. Only env is
// reported: a container's starter may put the variables back.
void tell_if_env_drops_us(Strings environment) {
  if (std::string_view(program_invocation_short_name) != "env" || !is_first_process() ||
      value_in(environment, kVariable) != nullptr)
    return;
  Event event{Event::kLosesVariables};
  hold(event);
}

int execute(Exec& next, const char* program, Strings arguments, Strings environment) {
  tell_if_env_drops_us(environment);
  return start_with_preload(program, arguments, environment, [&](Strings words, Strings variables) {
    return next.get()(program, words, variables);
  });
}

}  // namespace

void start_exec_hooks() {
  next_execve.get();
  next_execvpe.get();
  next_spawn.get();
  next_spawnp.get();
  for (Strings entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(kPreload)) note_our_preload(*entry);
  }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
MPIWHY_EXPORT int execve(const char* path, Strings arguments, Strings environment) noexcept {
  return execute(next_execve, path, arguments, environment);
}

MPIWHY_EXPORT int execv(const char* path, Strings arguments) noexcept {
  return execute(next_execve, path, arguments, environ);
}

MPIWHY_EXPORT int execvpe(const char* name, Strings arguments, Strings environment) noexcept {
  return execute(next_execvpe, name, arguments, environment);
}

MPIWHY_EXPORT int execvp(const char* name, Strings arguments) noexcept {
  return execute(next_execvpe, name, arguments, environ);
}

MPIWHY_EXPORT int posix_spawn(pid_t* pid, const char* path,
                              const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, Strings arguments,
                              Strings environment) {
  return start_with_preload(path, arguments, environment, [&](Strings words, Strings variables) {
    return next_spawn.get()(pid, path, actions, attributes, words, variables);
  });
}

MPIWHY_EXPORT int posix_spawnp(pid_t* pid, const char* name,
                               const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, Strings arguments,
                               Strings environment) {
  return start_with_preload(name, arguments, environment, [&](Strings words, Strings variables) {
    return next_spawnp.get()(pid, name, actions, attributes, words, variables);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace mpiwhy::preload
