// Gets between the program and the recorded functions, however it reaches them: through the loader,
// through dlsym, or through cuGetProcAddress, as a static CUDA runtime does.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <tuple>
#include <utility>

#include "recorder/loaded_modules.h"
#include "recorder/recording.h"

namespace mpiwhy::recorder {
namespace {

using records::Effect;
using records::kFunctions;
using Word = std::uint64_t;
using Hooked = int (*)(Word, Word, Word, Word, Word, Word);
using Dlsym = void* (*)(void*, const char*);

// A function has two hooks. The exported one calls the next definition. The other is handed out in
// place of any further one: an interposer behind us that asks for the driver's own function would
// otherwise be called again, without end.
struct Targets {
  std::atomic<void*> next;
  std::atomic<void*> other;
};

constinit std::array<Targets, kFunctions.size()> targets{};
constinit std::atomic<std::size_t> modules_at_start = SIZE_MAX;

void* next_of(std::size_t index) {
  void* next = targets[index].next.load(std::memory_order_relaxed);
  if (next == nullptr) targets[index].next = next = find_next(kFunctions[index].name);
  return next;
}

// As the loader would have done.
[[noreturn]] void fail_to_bind(std::string_view name) {
  dprintf(STDERR_FILENO, "%s: symbol lookup error: undefined symbol: %.*s\n",
          program_invocation_name, static_cast<int>(name.size()), name.data());
  _exit(127);
}

void* hook_for(std::size_t index, void* function);

void replace_with_hook(void*& function) {
  for (std::size_t index = 0; function != nullptr && index < kFunctions.size(); ++index) {
    if (kFunctions[index].is_mpi() || find_beside(function, kFunctions[index].name) != function)
      continue;
    function = hook_for(index, function);
    return;
  }
}

// A runtime asks for hundreds of functions, and few of them are ours.
bool may_be_recorded(std::string_view asked) {
  return std::any_of(kFunctions.begin(), kFunctions.end(),
                     [&](const auto& each) { return each.name.starts_with(asked); });
}

[[gnu::noinline]] int record(const records::Function& function, void* real,
                             const records::Arguments& arguments) {
  // What MPI_Init calls in the driver is just what we want to see.
  this_thread.is_inside_driver = !function.is_mpi();
  before_call(function, arguments);
  const int result = std::apply(reinterpret_cast<Hooked>(real), arguments);
  after_call(function, arguments, result, real);
  this_thread.is_inside_driver = false;
  // NOLINTBEGIN(performance-no-int-to-ptr)
  if (function.effect == Effect::kLookUp && result == 0 && arguments[0] != 0 && arguments[1] != 0 &&
      may_be_recorded(reinterpret_cast<const char*>(arguments[0])))
    replace_with_hook(*reinterpret_cast<void**>(arguments[1]));
  // NOLINTEND(performance-no-int-to-ptr)
  return result;
}

template <std::size_t Index>
int call(void* real, Word a, Word b, Word c, Word d, Word e, Word f) {
  constexpr const records::Function& kFunction = kFunctions[Index];
  if (real == nullptr) fail_to_bind(kFunction.name);
  if (this_thread.is_inside_driver) return reinterpret_cast<Hooked>(real)(a, b, c, d, e, f);
  if (!kFunction.binds() || this_thread.entry == nullptr)
    return record(kFunction, real, {a, b, c, d, e, f});
  this_thread.is_inside_driver = true;
  const int result = reinterpret_cast<Hooked>(real)(a, b, c, d, e, f);
  this_thread.is_inside_driver = false;
  if (result == 0) records::bind(own_entry(), kFunction.effect, a);
  return result;
}

template <std::size_t Index>
int other_hook(Word a, Word b, Word c, Word d, Word e, Word f) {
  return call<Index>(targets[Index].other.load(std::memory_order_relaxed), a, b, c, d, e, f);
}

}  // namespace

#define MPIWHY_ROW(name, effect, parameter)                                                  \
  extern "C" [[gnu::visibility("default")]] int name(Word a, Word b, Word c, Word d, Word e, \
                                                     Word f) {                               \
    constexpr std::size_t kIndex = records::index_of(#name);                                 \
    return call<kIndex>(next_of(kIndex), a, b, c, d, e, f);                                  \
  }
MPIWHY_RECORDED_FUNCTIONS(MPIWHY_ROW)
#undef MPIWHY_ROW

namespace {

#define MPIWHY_ROW(name, effect, parameter) std::pair{&name, &other_hook<records::index_of(#name)>},
constexpr std::array kHooks = {MPIWHY_RECORDED_FUNCTIONS(MPIWHY_ROW)};
#undef MPIWHY_ROW

void* exported_hook(std::size_t index) { return reinterpret_cast<void*>(kHooks[index].first); }

void* hook_for(std::size_t index, void* function) {
  if (is_own(function)) return function;
  if (function == next_of(index)) return exported_hook(index);
  void* known = nullptr;
  // A third definition goes unrecorded, rather than be taken for the second.
  if (!targets[index].other.compare_exchange_strong(known, function) && known != function)
    return function;
  return reinterpret_cast<void*>(kHooks[index].second);
}

struct Answer {
  void* value;
  Word is_final;  // if not, the value is the real dlsym, which is to be jumped to
};

Dlsym real_dlsym() {
  static constinit std::atomic<void*> known = nullptr;
  if (known == nullptr) known = find_next("dlsym");
  if (known == nullptr) fail_to_bind("dlsym");
  return reinterpret_cast<Dlsym>(known.load());
}

// The search has found our own hook, where it might have found nothing.
void* unless_only_ours(std::size_t index, const char* name, bool sees_local_libraries) {
  if (sees_local_libraries && next_of(index) != nullptr) return exported_hook(index);
  return real_dlsym()(RTLD_NEXT, name) != nullptr ? exported_hook(index) : nullptr;
}

[[gnu::constructor]] void start() {
  const int error = errno;
  start_recording();
  modules_at_start = module_count();
  clear_weak_references();
  errno = error;
}

}  // namespace

extern "C" Answer mpiwhy_look_up(void* handle, const char* name, const void* caller) {
  const Answer pass_on{reinterpret_cast<void*>(real_dlsym()), 0};
  const std::size_t index = name != nullptr ? records::index_of(name) : kFunctions.size();
  if (index == kFunctions.size()) return pass_on;
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT) {
    void* found = real_dlsym()(handle, name);
    if (found == exported_hook(index)) return {unless_only_ours(index, name, false), 1};
    // What stands before us reaches our hook by itself, if it passes the call on.
    const bool is_kept = found == nullptr || place_of(found).position < place_of(&targets).position;
    return {is_kept ? found : hook_for(index, found), 1};
  }
  const std::size_t from = place_of(caller).position;
  const bool meets_us = handle == RTLD_DEFAULT || from < place_of(&targets).position;
  if (!meets_us || real_dlsym()(RTLD_DEFAULT, name) != exported_hook(index)) return pass_on;
  if (unless_only_ours(index, name, from >= modules_at_start) == nullptr) return {nullptr, 1};
  return pass_on;
}

}  // namespace mpiwhy::recorder

// glibc takes the scope of RTLD_NEXT and RTLD_DEFAULT from the return address, so the real dlsym
// must be jumped to, not called.
asm(R"(
  .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  mov (%rsp), %rdx
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call mpiwhy_look_up
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  test %rdx, %rdx
  jnz 1f
  jmp *%rax
1:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
)");

// A library that comes back may lie elsewhere.
extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  using namespace mpiwhy::recorder;
  const int result = reinterpret_cast<int (*)(void*)>(find_next("dlclose"))(handle);
  for (Targets& each : targets) {
    each.next = nullptr;
    if (each.other != nullptr && !place_of(each.other).found) each.other = nullptr;
  }
  return result;
}
