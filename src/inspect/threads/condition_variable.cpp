#include "inspect/threads/condition_variable.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kConditionSize = 48;

// pthread_cond_t before glibc 2.25.
struct LockedCondition {
  std::uint32_t lock, futex;
  std::uint64_t waits, wakeups, woken, mutex;
  std::uint32_t waiters, broadcasts;
};

// Since glibc 2.25, a count of waiters comes right before the two futexes. They moved in 2.41, and
// in later builds of 2.38 to 2.40, so no version number tells where they are. The code does:
// pthread_cond_signal starts by reading that count.
struct WaiterCountOffset : std::optional<std::uint64_t> {};

WaiterCountOffset find_waiter_count(Code& code, Address signal) {
  FlowState state(code.architecture(), FlowState::Mode::kAllPaths);
  state.set_argument(0, FlowValue::argument(0));
  for (const Instruction* each : code.listing(signal)) {
    for (const Operand& operand : each->operands) {
      const MaybeValue base = operand.is_memory() && operand.read && operand.base
                                  ? state.get(*operand.base)
                                  : std::nullopt;
      if (!base || !base->is_argument()) continue;
      const std::uint64_t count = base->offset + operand.number;
      const std::uint64_t futexes = count + sizeof(std::uint32_t);
      const bool fits = futexes % kWordSize == 0 && futexes > kWordSize && futexes < kConditionSize;
      return {fits ? std::optional(count) : std::nullopt};
    }
    state.execute(*each);
  }
  return {};
}

}  // namespace

std::optional<Address> condition_variable_around(Code& code, const LoadedModule& library,
                                                 Address futex, bool is_destroyed) {
  constexpr std::uint32_t kOneWaiter = 8;  // The low bits are flags.
  Memory& memory = code.process().memory();
  const Address aligned = futex.align_down(kWordSize);
  const auto signal = library.defined("pthread_cond_signal");
  const WaiterCountOffset count =
      signal ? code.once_per_file<WaiterCountOffset>(
                   *signal, [&] { return find_waiter_count(code, *signal); })
             : WaiterCountOffset();
  if (count) {
    // The thread that destroys it sleeps on the count itself.
    const Address start = (is_destroyed ? futex : aligned - sizeof(std::uint32_t)) - *count;
    if (memory.read<std::uint32_t>(start + *count) >= kOneWaiter) return start;
    return std::nullopt;
  }
  const auto locked = futex != aligned ? memory.read<LockedCondition>(aligned) : std::nullopt;
  const bool has_waiter = locked && locked->waiters != 0 && locked->mutex != 0 &&
                          locked->waits > locked->woken && locked->waits >= locked->wakeups;
  return has_waiter ? std::optional(aligned) : std::nullopt;
}

}  // namespace mpiwhy
