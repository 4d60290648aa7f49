// The hooks for the driver's functions, and for MPI_Init and MPI_Finalize.
#include <tuple>

#include "preload/common/loaded_modules.h"
#include "preload/recorder/cuda_recording.h"
#include "preload/recorder/hook.h"

namespace mpiwhy::recorder {
namespace {

using records::Effect;
using records::kFunctions;
using Hooked = int (*)(Word, Word, Word, Word, Word, Word);

// cuGetProcAddress chooses among a function's versions, so only the address tells which it gave.
void replace_with_hook(void*& function) {
  for (Hook& hook : cuda_hooks()) {
    if (function == nullptr || find_beside(function, hook.name) != function) continue;
    function = hook.in_place_of(function);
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
  return call<Index>(cuda_hooks()[Index].other_target.load(std::memory_order_relaxed), a, b, c, d,
                     e, f);
}

}  // namespace

#define MPIWHY_ROW(name, effect, parameter)                                                  \
  extern "C" [[gnu::visibility("default")]] int name(Word a, Word b, Word c, Word d, Word e, \
                                                     Word f) {                               \
    constexpr std::size_t kIndex = records::index_of(#name);                                 \
    return call<kIndex>(cuda_hooks()[kIndex].real(), a, b, c, d, e, f);                      \
  }
MPIWHY_RECORDED_FUNCTIONS(MPIWHY_ROW)
#undef MPIWHY_ROW

std::span<Hook> cuda_hooks() {
#define MPIWHY_ROW(name, effect, parameter) \
  Hook{#name, address_of<name>, address_of<other_hook<records::index_of(#name)>>},
  static constinit std::array<Hook, kFunctions.size()> hooks = {
      MPIWHY_RECORDED_FUNCTIONS(MPIWHY_ROW)};
#undef MPIWHY_ROW
  return hooks;
}

}  // namespace mpiwhy::recorder
