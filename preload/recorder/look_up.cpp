// Keeps dlsym's answers as they would be without the recorder, but for handing out its hooks.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

#include "preload/arch/host.h"
#include "preload/common/guards.h"
#include "preload/common/loaded_modules.h"
#include "preload/recorder/cuda_recording.h"
#include "preload/recorder/hook.h"

// Before glibc 2.34 it is in libdl, which need not be loaded. So it is asked for without a version.
extern "C" [[gnu::weak]] void* any_dlvsym(void* handle, const char* name, const char* version);
asm(".symver any_dlvsym, dlvsym@");

namespace mpiwhy::recorder {
namespace {

using Dlsym = void* (*)(void*, const char*);

struct Answer {
  void* value;
  Word is_final;  // if not, the value is the real dlsym, which is to be jumped to
};

// A sanitizer calls dlsym before its own versions of libc's other functions work.
Dlsym real_dlsym() {
  static constinit std::atomic<void*> known = nullptr;
  if (known == nullptr)
    known = any_dlvsym != nullptr ? any_dlvsym(RTLD_NEXT, "dlsym", host::kFirstGlibcVersion)
                                  : find_next("dlsym");
  if (known == nullptr) fail_to_bind("dlsym");
  return reinterpret_cast<Dlsym>(known.load());
}

Hook* hook_named(const char* name) {
  const bool is_cudas = name != nullptr && name[0] == 'c' && name[1] == 'u' && name[2] < 'a';
  if (!is_cudas && (name == nullptr || (name[0] != 'M' && name[0] != 'P'))) return nullptr;
  for (const std::span<Hook> hooks : {cuda_hooks(), mpi_hooks()}) {
    for (Hook& hook : hooks) {
      if (hook.name == name) return &hook;
    }
  }
  return nullptr;
}

// The search has found our own hook, where it might have found nothing.
void* unless_only_ours(const Hook& hook, const char* name, bool sees_local_libraries) {
  const bool exists = (sees_local_libraries && find_next(hook.name) != nullptr) ||
                      real_dlsym()(RTLD_NEXT, name) != nullptr;
  return exists ? hook.exported() : nullptr;
}

// UCX does not call what it looks up: it rewrites that function's first instructions, and gives up
// its registration cache if it cannot. So it gets the driver's own, which our hook then calls.
bool patches_what_it_finds(const Place& caller) {
  const std::string_view path = caller.path;
  return path.find("libucm", path.rfind('/') + 1) != std::string_view::npos;
}

[[gnu::constructor]] void start() {
  const KeepErrno keep;
  start_recording();
  note_modules_at_start();
  clear_weak_references();
}

}  // namespace

void fail_to_bind(std::string_view name) {
  dprintf(STDERR_FILENO, "%s: symbol lookup error: undefined symbol: %.*s\n",
          program_invocation_name, static_cast<int>(name.size()), name.data());
  _exit(127);
}

void* Hook::find_real() { return next = find_next(name); }

void* Hook::in_place_of(void* function) {
  if (is_own(function)) return function;
  if (function == real()) return exported();
  void* known = nullptr;
  // A third definition goes unrecorded, rather than be taken for the second.
  if (other == nullptr ||
      (!other_target.compare_exchange_strong(known, function) && known != function))
    return function;
  return other();
}

// Our dlsym calls this. glibc takes the scope of RTLD_NEXT and RTLD_DEFAULT from the return
// address, so the real dlsym must be jumped to, not called.
extern "C" Answer mpiwhy_look_up(void* handle, const char* name, const void* caller) {
  const Answer pass_on{reinterpret_cast<void*>(real_dlsym()), 0};
  Hook* hook = hook_named(name);
  if (hook == nullptr) return pass_on;
  const std::size_t own_position = place_of(hook).position;
  const Place from = place_of(caller);
  if (handle != RTLD_NEXT && patches_what_it_finds(from)) {
    void* found = real_dlsym()(handle, name);
    return {found == hook->exported() ? hook->real() : found, 1};
  }
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT) {
    void* found = real_dlsym()(handle, name);
    if (found == hook->exported()) return {unless_only_ours(*hook, name, false), 1};
    // What stands before us reaches our hook by itself, if it passes the call on.
    const bool is_kept = found == nullptr || place_of(found).position < own_position;
    return {is_kept ? found : hook->in_place_of(found), 1};
  }
  const bool meets_us = handle == RTLD_DEFAULT || from.position < own_position;
  if (!meets_us || real_dlsym()(RTLD_DEFAULT, name) != hook->exported()) return pass_on;
  if (unless_only_ours(*hook, name, from.was_opened_later) == nullptr) return {nullptr, 1};
  return pass_on;
}

}  // namespace mpiwhy::recorder

// A library that comes back may lie elsewhere.
extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  using namespace mpiwhy::recorder;
  const int result = reinterpret_cast<int (*)(void*)>(find_next("dlclose"))(handle);
  for (const std::span<Hook> hooks : {cuda_hooks(), mpi_hooks()}) {
    for (Hook& hook : hooks) {
      hook.next = nullptr;
      if (hook.other_target != nullptr && !place_of(hook.other_target).found)
        hook.other_target = nullptr;
    }
  }
  return result;
}
