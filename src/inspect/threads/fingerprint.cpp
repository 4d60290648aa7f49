#include "inspect/threads/fingerprint.h"

#include <bit>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxBytes = 1U << 20U;

}  // namespace

void Fingerprint::add_places(std::span<const UnwoundFrame> frames) {
  for (const UnwoundFrame& frame : frames) add(frame.pc().value());
}

void Fingerprint::add_registers(const UnwoundFrame& frame) {
  for (const auto& value : frame.registers) add(value.value_or(0));
}

void Fingerprint::add_memory(Memory& memory, Range range) {
  std::string content(std::min(range.size(), kMaxBytes), '\0');
  content.resize(memory.read_some(range.start, content));
  bytes_ += content;
}

void Fingerprint::add_stack(Memory& memory, std::span<const UnwoundFrame> frames) {
  // Frame by frame, because a signal handler may be on another stack.
  for (const UnwoundFrame& frame : frames) {
    if (frame.frame_address && !frame.is_signal_return && bytes_.size() < kMaxBytes) {
      add_memory(memory, {frame.sp(), *frame.frame_address});
    }
  }
}

std::vector<Address> words_saved_for(Memory& memory, const UnwoundFrame& frame) {
  std::vector<Address> words;
  const std::uint64_t most = 1 + std::popcount(frame.architecture->callee_saved);
  for (std::uint64_t i = 1; i <= most; ++i) {
    const Address word = frame.sp() - i * kWordSize;
    const auto value = memory.word(word);
    if (!value || !contains(frame.registers, value)) break;
    words.push_back(word);
  }
  return words;
}

}  // namespace mpiwhy
