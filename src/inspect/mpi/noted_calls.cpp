#include "inspect/mpi/noted_calls.h"

#include <memory>

#include "base/text.h"
#include "preload/hold/call_history.h"
#include "process/call_hooks.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxNotedCalls = 64;
constexpr std::uint64_t kMaxBindingFrames = 1U << 16U;  // in bytes

// A Fortran binding or a profiler passes a call on, which is then noted again.
bool passes_on(const NotedMpiCall& outer, const NotedMpiCall& inner) {
  return outer.prototype == inner.prototype && inner.stack_pointer < outer.stack_pointer &&
         outer.stack_pointer - inner.stack_pointer < kMaxBindingFrames;
}

}  // namespace

std::vector<NotedMpiCall> read_noted_calls(Process& process) {
  const auto address = find_call_history(process);
  const auto history = std::make_unique<preload::CallHistory>();
  if (!address || process.memory().read_some(*address, buffer_of(*history)) != sizeof *history)
    return {};
  const Address hooks = *address + offsetof(preload::CallHistory, hooks);
  std::vector<NotedMpiCall> calls;
  std::optional<NotedMpiCall> binding;
  const std::uint64_t count = std::min<std::uint64_t>(history->noted, history->ring.size());
  for (std::uint64_t at = history->noted - count; at != history->noted; ++at) {
    const preload::NotedCall& noted = history->ring[at % history->ring.size()];
    const std::uint64_t index = (Address(noted.hook) - hooks) / sizeof(preload::CallHook);
    if (index >= history->hooks.size() || history->hooks[index].prototype >= kMpiPrototypes.size())
      continue;
    const MpiPrototype& prototype = kMpiPrototypes[history->hooks[index].prototype];
    const auto words = std::span(noted.arguments).first(split(prototype.parameters, " ").size());
    NotedMpiCall call{&prototype,
                      {words.begin(), words.end()},
                      Address(noted.stack_pointer),
                      Address(noted.return_address),
                      noted.number};
    if (binding && passes_on(*binding, call)) call.return_address = binding->return_address;
    binding.reset();
    if (history->hooks[index].is_fortran != 0) {
      binding = std::move(call);
      continue;
    }
    std::erase_if(calls, [&](const NotedMpiCall& each) {
      return each.return_address == call.return_address && each.arguments == call.arguments;
    });
    calls.push_back(std::move(call));
  }
  calls.erase(calls.begin(),
              calls.end() - std::min(std::ssize(calls), std::ptrdiff_t{kMaxNotedCalls}));
  return calls;
}

std::int64_t count_window_locks(Process& process) {
  const auto address = find_call_history(process);
  decltype(preload::CallHistory::hooks) hooks{};
  if (address)
    process.memory().read_some(*address + offsetof(preload::CallHistory, hooks), buffer_of(hooks));
  // A Fortran binding may or may not pass a call on through a hook.
  std::array<std::int64_t, 2> by_language{};
  for (const preload::CallHook& hook : hooks) {
    if (hook.prototype >= kMpiPrototypes.size()) continue;
    const std::string_view name = kMpiPrototypes[hook.prototype].name;
    const int step = name.starts_with("Win_lock") ? 1 : name.starts_with("Win_unlock") ? -1 : 0;
    by_language.at(hook.is_fortran != 0 ? 1 : 0) += step * static_cast<std::int64_t>(hook.calls);
  }
  return std::max(by_language[0], by_language[1]);
}

}  // namespace mpiwhy
