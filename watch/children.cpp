// Follows the process into what it starts: each thread gets an alternate signal stack, and each
// program gets this library, even where a script has set LD_PRELOAD anew.
#include <alloca.h>
#include <linux/limits.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "recorder/guards.h"
#include "watch/link.h"

namespace mpiwhy::watch {
namespace {

// Untouched, it takes only address space. Handlers that ask for an alternate stack run on it too.
constexpr std::size_t kStackSize = 256 * 1024;
constexpr std::string_view kPreload = "LD_PRELOAD=";

using Routine = void* (*)(void*);
using Strings = char* const*;

struct Start {
  Routine routine;
  void* argument;
};

// To link with these would tie us to a glibc that has them in libc itself.
constinit Next<int(pthread_key_t*, void (*)(void*))> key_create("pthread_key_create");
constinit Next<int(pthread_key_t, const void*)> key_set("pthread_setspecific");
constinit pthread_key_t stack_key = 0;
constinit bool has_key = false;
constinit std::array<std::atomic<void*>, 16> spare_stacks{};

// "LD_PRELOAD=", then our libraries, each with a colon.
constinit std::array<char, 2 * PATH_MAX> our_preload{};

void* take_stack() {
  for (std::atomic<void*>& spare : spare_stacks) {
    if (void* stack = spare.exchange(nullptr)) return stack;
  }
  const recorder::KeepErrno keep;
  void* stack = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  return stack == MAP_FAILED ? nullptr : stack;
}

void put_back(void* stack) {
  for (std::atomic<void*>& spare : spare_stacks) {
    if (void* none = nullptr; spare.compare_exchange_strong(none, stack)) return;
  }
  munmap(stack, kStackSize);
}

void use_stack(void* stack) {
  stack_t present{};
  const stack_t ours{stack, 0, kStackSize};
  if (sigaltstack(nullptr, &present) == 0 && (present.ss_flags & SS_DISABLE) != 0)
    sigaltstack(&ours, nullptr);
}

void leave_stack(void* stack) {
  stack_t present{};
  const stack_t none{nullptr, SS_DISABLE, 0};
  if (sigaltstack(nullptr, &present) != 0) return;
  if (present.ss_sp != stack || sigaltstack(&none, nullptr) == 0) put_back(stack);
}

[[gnu::noinline]] Start enter_thread(void* stack) {
  const Start start = *static_cast<Start*>(stack);
  use_stack(stack);
  key_set.get()(stack_key, stack);
  return start;
}

// It ends in a jump, and so leaves no frame.
void* run_thread(void* stack) {
  const Start start = enter_thread(stack);
  return start.routine(start.argument);
}

// It may run after vfork, so it allocates on the stack alone.
template <typename Call>
int with_our_preload(Strings environment, Call call) {
  const std::string_view ours = our_preload.data();
  std::size_t count = 0;
  const char* preload = nullptr;
  bool is_of_the_run = false;
  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    const std::string_view entry = environment[count];
    if (entry.starts_with(kPreload)) preload = entry.data();
    is_of_the_run = is_of_the_run || entry.starts_with(kVariable);
  }
  const std::string_view theirs = preload != nullptr ? preload : kPreload;
  if (ours.empty() || !is_of_the_run || theirs.starts_with({ours.data(), ours.size() - 1}))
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
constinit Next<int(pthread_t*, const pthread_attr_t*, Routine, void*)> next_create(
    "pthread_create");

int execute(Exec& next, const char* program, Strings arguments, Strings environment) {
  return with_our_preload(environment,
                          [&](Strings whole) { return next.get()(program, arguments, whole); });
}

}  // namespace

void start_children() {
  next_execve.get();
  next_execvpe.get();
  next_spawn.get();
  next_spawnp.get();
  next_create.get();
  for (Strings entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(kPreload)) note_our_preload(*entry);
  }
  has_key = key_create.get() != nullptr && key_set.get() != nullptr &&
            key_create.get()(&stack_key, leave_stack) == 0;
  if (void* stack = take_stack()) use_stack(stack);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
MPIWHY_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                 Routine routine, void* argument) noexcept {
  void* stack = has_key ? take_stack() : nullptr;
  if (stack == nullptr) return next_create.get()(thread, attributes, routine, argument);
  *static_cast<Start*>(stack) = {routine, argument};
  const int result = next_create.get()(thread, attributes, run_thread, stack);
  if (result != 0) put_back(stack);
  return result;
}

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
  return with_our_preload(environment, [&](Strings whole) {
    return next_spawn.get()(pid, path, actions, attributes, arguments, whole);
  });
}

MPIWHY_EXPORT int posix_spawnp(pid_t* pid, const char* name,
                               const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, Strings arguments,
                               Strings environment) {
  return with_our_preload(environment, [&](Strings whole) {
    return next_spawnp.get()(pid, name, actions, attributes, arguments, whole);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace mpiwhy::watch
