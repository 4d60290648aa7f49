// Notes each send, receive and collective. When a message does not fit, its sender has long gone
// on.
//
// The hooks go into the PLT slots that already exist. Exporting MPI's names would change which
// library a call binds to, where a program has serial stubs beside a real MPI.
#include <algorithm>
#include <cstddef>

#include "known/mpi_prototypes.h"
#include "preload/arch/host.h"
#include "preload/common/guards.h"
#include "preload/hold/call_history.h"
#include "preload/hold/libraries.h"
#include "preload/hold/monitor_client.h"

extern "C" {
[[gnu::visibility("default")]] constinit mpiwhy::preload::CallHistory mpiwhy_call_history_1{};
// A stub leaves no frame, and changes only registers that carry no argument. It takes no lock: two
// threads that call MPI in the same instant may mix their notes.
void mpiwhy_call_stubs();
}

namespace mpiwhy::preload {
namespace {

constexpr int kMaxSearches = 64;

constinit std::size_t hooks_in_use = 0;
constinit std::atomic<int> searches_left = 0;
constinit std::atomic<const void*> last_routine = nullptr;

bool skip(std::string_view& text, std::string_view start) {
  const bool is_there = text.starts_with(start);
  if (is_there) text.remove_prefix(start.size());
  return is_there;
}

// "send_", "send_f08_" and "send_f08ts_" are Fortran's names for "Send".
bool is_fortran_name(std::string_view symbol, std::string_view name) {
  constexpr int kToLower = 'a' - 'A';
  if (symbol.empty() || symbol.front() != name.front() + kToLower) return false;
  symbol.remove_prefix(1);
  name.remove_prefix(1);
  return skip(symbol, name) && lists_word("_ _f08_ _f08ts_", symbol);
}

// Without its destination. Its prototype is past the table's end if the call is not remembered.
CallHook hook_for(std::string_view symbol) {
  CallHook hook{.prototype = kMpiPrototypes.size()};
  hook.is_fortran = skip(symbol, "mpi_") ? 1 : 0;
  if (hook.is_fortran == 0 && !skip(symbol, "MPI_") && !skip(symbol, "PMPI_")) return hook;
  const auto* row = std::find_if(kMpiPrototypes.begin(), kMpiPrototypes.end(), [&](auto& each) {
    return each.is_remembered &&
           (hook.is_fortran != 0 ? is_fortran_name(symbol, each.name) : symbol == each.name);
  });
  hook.prototype = row - kMpiPrototypes.begin();
  if (row == kMpiPrototypes.end()) return hook;
  const std::size_t count = 1 + std::count(row->parameters.begin(), row->parameters.end(), ' ');
  hook.stack_words = count - std::min(count, host::kArgumentRegisters);
  return hook;
}

bool is_remembered(std::string_view symbol) {
  return hook_for(symbol).prototype < kMpiPrototypes.size();
}

void* stub_for(std::string_view symbol, void* destination) {
  CallHistory& history = mpiwhy_call_history_1;
  CallHook hook = hook_for(symbol);
  hook.destination = reinterpret_cast<std::uint64_t>(destination);
  history.stubs = reinterpret_cast<std::uint64_t>(mpiwhy_call_stubs);
  if (hook.destination - history.stubs < history.hooks.size() * CallHistory::kStubSize)
    return destination;
  std::size_t index = 0;
  while (index < hooks_in_use && history.hooks[index].destination != hook.destination) ++index;
  if (index == history.hooks.size()) return destination;
  if (index == hooks_in_use) history.hooks[hooks_in_use++] = hook;
  return reinterpret_cast<char*>(mpiwhy_call_stubs) + index * CallHistory::kStubSize;
}

}  // namespace

void start_call_hooks() {
  if (recorder::find_next("PMPI_Init") != nullptr) {
    recorder::redirect_calls({}, is_remembered, stub_for);
  } else if (is_rank()) {
    searches_left = kMaxSearches;
  }
}

// Each search walks the loader's list, so the threads of one pool get only one.
void hook_calls_of_mpi4py(const void* thread_routine) {
  if (searches_left <= 0 || last_routine.exchange(thread_routine) == thread_routine) return;
  --searches_left;
  const recorder::KeepErrno keep;
  if (is_first_process() && find_in_opened_mpi("PMPI_Init") != nullptr &&
      searches_left.exchange(0) > 0)
    recorder::redirect_calls("/mpi4py/MPI.", is_remembered, stub_for);
}

static_assert(offsetof(CallHistory, hooks) == 16 && sizeof(CallHook) == 32 &&
              offsetof(CallHistory, ring) == 4112 && sizeof(NotedCall) == 128 &&
              sizeof(CallHistory) == 4112 + 128 * 128);

}  // namespace mpiwhy::preload
