#include "process/x86_signal_frame.h"

#include <ucontext.h>

#include <algorithm>
#include <array>

namespace mpiwhy {
namespace {

constexpr std::uint64_t kRegistersOffset = offsetof(ucontext_t, uc_mcontext.gregs);
// The kernel's ucontext ends after an 8-byte signal mask, and the siginfo follows it.
constexpr std::uint64_t kInfoOffset = offsetof(ucontext_t, uc_sigmask) + 8;
constexpr std::uint64_t kNearStack = 64 * 1024;
constexpr std::uint64_t kMaxSearched = 512ULL << 20U;

}  // namespace

std::optional<SignalFrame> read_signal_frame(Memory& memory, Address context) {
  const auto saved = memory.read<std::array<std::uint64_t, NGREG>>(context + kRegistersOffset);
  const auto info = memory.read<std::array<char, 24>>(context + kInfoOffset);
  if (!saved || !info) return std::nullopt;
  return SignalFrame{(*saved)[REG_TRAPNO], (*saved)[REG_ERR], Address((*saved)[REG_CR2]),
                     *parse_siginfo(*info)};
}

std::optional<SignalFrame> find_dead_signal_frame(Process& process, const Registers& registers,
                                                  int signal) {
  if (!registers[kRsp] || !registers[kRip]) return std::nullopt;
  Memory& memory = process.memory();
  const Address sp(*registers[kRsp]);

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
      if (value != *registers[kRip] || memory.pointer(where - kWordSize) != sp) return true;
      const Address context = where - REG_RIP * kWordSize - kRegistersOffset;
      const auto frame = read_signal_frame(memory, context);
      // If the first delivery has no siginfo, only its trap number can tell that it was a fault.
      if (frame && (frame->info.number == signal || frame->trap == SignalFrame::kPageFault)) {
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
