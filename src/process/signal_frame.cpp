#include "process/signal_frame.h"

#include <algorithm>
#include <csignal>

namespace mpiwhy {
namespace {

constexpr std::uint64_t kNearStack = 64 * 1024;
constexpr std::uint64_t kMaxSearched = 512ULL << 20U;

}  // namespace

std::optional<SignalFrame> read_signal_frame(Memory& memory, Address context) {
  const SignalFrameLayout& layout = memory.architecture().signal_frame;
  std::string saved(layout.size, '\0');
  if (memory.read_some(context, saved) != saved.size()) return std::nullopt;
  return SignalFrame{layout.read_trap(context, saved),
                     *parse_siginfo(slice(saved, layout.siginfo))};
}

std::vector<std::uint64_t> saved_float_registers(Memory& memory, const SignalFrame& frame) {
  std::string saved(memory.architecture().float_registers_size, '\0');
  saved.resize(memory.read_some(frame.trap.floating_point_state, saved));
  return memory.architecture().parse_float_registers(saved);
}

std::optional<SignalFrame> find_dead_signal_frame(Process& process, const Registers& registers,
                                                  int signal) {
  const Architecture& architecture = process.architecture();
  const auto pc = registers[architecture.program_counter];
  if (!pc || !registers[architecture.stack_pointer]) return std::nullopt;
  const Address sp(*registers[architecture.stack_pointer]);
  const SignalFrameLayout& layout = architecture.signal_frame;
  Memory& memory = process.memory();

  // An alternate stack can be anywhere. Small mappings come first, so that a huge heap does not
  // use up the search.
  std::vector<Range> areas;
  for (const Mapping& mapping : process.state().mappings) {
    if (mapping.writable) areas.push_back(mapping.range);
  }
  std::stable_sort(areas.begin(), areas.end(),
                   [](Range a, Range b) { return a.size() < b.size(); });
  areas.insert(areas.begin(), {sp - kNearStack, sp});

  std::optional<SignalFrame> found;
  std::uint64_t budget = kMaxSearched;
  for (const Range area : areas) {
    const std::uint64_t size = std::min(area.size(), budget);
    memory.scan({area.start, area.start + size}, [&](Address where, std::uint64_t value) {
      const Address context = where - layout.program_counter;
      if (value != *pc || memory.pointer(context + layout.stack_pointer) != sp) return true;
      const auto frame = read_signal_frame(memory, context);
      // If the first delivery has no siginfo, only its trap number can tell that it was a fault.
      if (frame && (frame->info.number == signal || frame->trap.kind == Trap::Kind::kPageFault ||
                    (signal == SIGFPE && frame->trap.kind == Trap::Kind::kFloatingPoint))) {
        found = frame;
      }
      return !found;
    });
    budget -= size;
    if (found || budget == 0) break;
  }
  return found;
}

}  // namespace mpiwhy
