// Gives this library to each program that the process starts: also where a script has set
// LD_PRELOAD anew, a wrapper has cleared the environment, or our folder is out of sight.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "preload/hold/kept_variables.h"
#include "preload/hold/library_files.h"
#include "preload/hold/monitor_client.h"
#include "preload/hold/srun_exports.h"

namespace mpiwhy::preload {
namespace {

using Exec = Next<int(const char*, Strings, Strings)>;
using Spawn = Next<int(pid_t*, const char*, const posix_spawn_file_actions_t*,
                       const posix_spawnattr_t*, Strings, Strings)>;
constinit Exec next_execve("execve");
constinit Exec next_execvpe("execvpe");
constinit Spawn next_spawn("posix_spawn");
constinit Spawn next_spawnp("posix_spawnp");
constinit Next<int(int, Strings, Strings)> next_fexecve("fexecve");
constinit Next<int(const char*)> next_system("system");
constinit Next<FILE*(const char*, const char*)> next_popen("popen");

// The next program takes them out again. Without `paths` it runs as it would without us.
void add_hidden_variables(EnvironmentCopy& copy, std::string_view paths) {
  copy.edit_list(kPreloadVariable, "", our_libraries());
  if (paths.empty()) return;
  copy.prepend(kPreloadVariable, paths);
  copy.prepend(kAsanVariable, kAsanOption);
  for (Strings each = kept_variables(); *each != nullptr; ++each) {
    const std::string_view entry = *each;
    const std::string_view name(entry.data(), entry.find('='));
    const bool is_still_set =
        name.starts_with(kOuterPrefix) && !copy.value(after(name, kOuterPrefix.size())).empty();
    if (!is_still_set) copy.set({name}, {after(entry, name.size() + 1)});
  }
}

// This may run after vfork, so it allocates only on the stack.
template <typename Call>
auto with_our_variables(Strings environment, bool may_close_descriptors, Call call) {
  const std::string_view ours = our_libraries();
  const char* run = value_in(environment, kVariable);
  const char* own_run = kept_value(kVariable);
  if (ours.empty() || (run == nullptr && own_run == nullptr)) return call(environment);
  const bool is_other_run = run != nullptr && or_empty(own_run) != run;
  const bool is_in_sight = are_libraries_in_sight();
  const std::size_t room = 2 * size_of_kept_variables() + 512;
  return EnvironmentCopy::with(environment, room, [&](EnvironmentCopy& copy) {
    const auto start = [&] { return call(copy.is_whole() ? copy.get() : environment); };
    if (is_other_run || (run != nullptr && is_in_sight && !are_variables_hidden())) {
      if (is_in_sight) copy.prepend(kPreloadVariable, ours);
      return start();
    }
    if (is_in_sight || may_close_descriptors) {
      add_hidden_variables(copy, is_in_sight ? ours : LibraryFiles::lasting_paths(ours));
      return start();
    }
    const LibraryFiles files(ours);
    add_hidden_variables(copy, files.paths());
    return start();
  });
}

template <typename Call>
int start_program(const char* program, Strings arguments, Strings environment,
                  bool may_close_descriptors, Call call) {
  return with_our_variables(environment, may_close_descriptors, [&](Strings whole) {
    return with_srun_exports(program, arguments, whole, our_libraries(), call);
  });
}

int execute(Exec& next, const char* program, Strings arguments, Strings environment) {
  return start_program(program, arguments, environment, false, [&](Strings words, Strings whole) {
    return next.get()(program, words, whole);
  });
}

// For execl and its kin. The environment follows the null pointer, if `has_environment`.
int execute_list(Exec& next, const char* program, const char* first, va_list rest,
                 bool has_environment) {
  va_list again;
  va_copy(again, rest);
  std::size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(again, const char*)) ++count;
  va_end(again);
  auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) words[i] = va_arg(rest, char*);
  return execute(next, program, words, has_environment ? va_arg(rest, Strings) : environ);
}

bool has_one_thread() {
  constexpr nlink_t kLinksOfEmptyFolder = 2;
  struct stat tasks {};
  return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
         tasks.st_nlink == kLinksOfEmptyFolder + 1;
}

// system() and popen() pass `environ` on, past any hook. Another thread might change it meanwhile,
// so a process that has one starts its shell without us.
template <typename Call>
auto with_our_environ(Call call) {
  if ((!are_variables_hidden() && value_in(environ, kVariable) != nullptr) || !has_one_thread())
    return call();
  return with_our_variables(environ, false, [&](Strings whole) {
    char** own = std::exchange(environ, const_cast<char**>(whole));
    const auto result = call();
    environ = own;
    return result;
  });
}

}  // namespace

void start_exec_hooks() {
  next_execve.get();
  next_execvpe.get();
  next_fexecve.get();
  next_spawn.get();
  next_spawnp.get();
  next_system.get();
  next_popen.get();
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

MPIWHY_EXPORT int execl(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execute_list(next_execve, program, first, rest, false);
  va_end(rest);
  return result;
}

MPIWHY_EXPORT int execle(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execute_list(next_execve, program, first, rest, true);
  va_end(rest);
  return result;
}

MPIWHY_EXPORT int execlp(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execute_list(next_execvpe, program, first, rest, false);
  va_end(rest);
  return result;
}

MPIWHY_EXPORT int fexecve(int file, Strings arguments, Strings environment) noexcept {
  return with_our_variables(environment, false, [&](Strings whole) {
    return next_fexecve.get()(file, arguments, whole);
  });
}

MPIWHY_EXPORT int system(const char* command) {
  return with_our_environ([&] { return next_system.get()(command); });
}

MPIWHY_EXPORT FILE* popen(const char* command, const char* mode) {
  return with_our_environ([&] { return next_popen.get()(command, mode); });
}

MPIWHY_EXPORT int posix_spawn(pid_t* pid, const char* path,
                              const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, Strings arguments,
                              Strings environment) {
  return start_program(path, arguments, environment, actions != nullptr,
                       [&](Strings words, Strings variables) {
                         return next_spawn.get()(pid, path, actions, attributes, words, variables);
                       });
}

MPIWHY_EXPORT int posix_spawnp(pid_t* pid, const char* name,
                               const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, Strings arguments,
                               Strings environment) {
  return start_program(name, arguments, environment, actions != nullptr,
                       [&](Strings words, Strings variables) {
                         return next_spawnp.get()(pid, name, actions, attributes, words, variables);
                       });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace mpiwhy::preload
