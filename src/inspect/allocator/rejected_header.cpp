#include "inspect/allocator/rejected_header.h"

#include <algorithm>
#include <set>

#include "inspect/allocator/ptmalloc_chunks.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kBadMapping = "munmap_chunk(): invalid pointer";
constexpr std::uint64_t kMaxBytesSearched = 2ULL << 30U;
constexpr std::uint64_t kMaxFrameSize = 4096;
constexpr std::size_t kSavedArguments = 4;  // after the message, which is the second or third

// A function with variable arguments saves all its argument registers side by side.
std::set<std::uint64_t> words_saved_with(Process& process, const CallOnStack& call,
                                         std::string_view message) {
  std::set<std::uint64_t> words;
  Memory& memory = process.memory();
  for (const UnwoundFrame& frame : call.frames.first(call.callee)) {
    const Range stack{frame.sp(), frame.frame_address.value_or(frame.sp())};
    if (stack.size() > kMaxFrameSize) continue;
    memory.scan(stack, [&](Address where, std::uint64_t value) {
      if (load_string(process.constant_bytes(Address(value))) != message) return true;
      for (std::size_t i = 1; i <= kSavedArguments; ++i) {
        // Zero is too common to single out a place.
        const std::uint64_t word = memory.word(where + i * kWordSize).value_or(0);
        if (word != 0) words.insert(word);
      }
      return true;
    });
  }
  return words;
}

}  // namespace

bool fits_abort_message(Memory& memory, Address pointer, std::string_view message) {
  const bool is_about_mapping = message == kBadMapping;
  if (!is_about_mapping && message != "free(): invalid pointer" &&
      message != "free(): invalid size")
    return true;
  const auto field = memory.word(pointer - kWordSize);
  if (!field) return memory.mapping_at(pointer - kWordSize) != nullptr;
  if (is_about_mapping) return (*field & kIsMapped) != 0;
  // Which of these faults gets which of the two messages differs between releases.
  const std::uint64_t size = chunk_size(*field);
  return !pointer.is_aligned(kChunkHeader) || size < kMinChunkSize || size % kChunkHeader != 0 ||
         (pointer - kChunkHeader).value() > -size;
}

std::optional<Address> find_rejected_mapping(Process& process, const CallOnStack& call,
                                             std::string_view message) {
  if (message != kBadMapping) return std::nullopt;
  const std::set<std::uint64_t> saved = words_saved_with(process, call, kBadMapping);
  if (saved.empty()) return std::nullopt;
  std::vector<Range> ranges;
  for (const Mapping& mapping : process.state().mappings) {
    if (mapping.writable) ranges.push_back(mapping.range);
  }
  std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.size() < b.size(); });
  Memory& memory = process.memory();
  std::vector<Address> found;
  std::uint64_t searched = 0;
  for (const Range range : ranges) {
    memory.scan(range, [&](Address where, std::uint64_t field) {
      if ((field & kIsMapped) != 0 && saved.contains(chunk_size(field))) {
        const Address chunk = where - kWordSize;
        const auto padding = memory.word(chunk);
        const std::uint64_t start = (chunk - padding.value_or(0)).value();
        if (padding && saved.contains(start) && start != chunk_size(field))
          found.push_back(chunk + kChunkHeader);
      }
      searched += kWordSize;
      return searched < kMaxBytesSearched && found.size() < 2;
    });
  }
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

}  // namespace mpiwhy
