#include "inspect/allocator/mimalloc_segments.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace mpiwhy {
namespace {

// A segment is aligned to 4, 8, 32 or 64 MiB, by version.
constexpr std::uint64_t kSegmentAlignment = 4U << 20U;
constexpr std::uint64_t kMaxSegmentBytes = 1ULL << 40U;
constexpr std::uint64_t kMinSegmentBytes = 2U << 20U;
constexpr std::uint64_t kSliceSize = 64U << 10U;
constexpr std::uint64_t kMaxSegmentSearch = 256ULL << 30U;
// Pointers and counts are less than this; nearly every random word is not.
constexpr std::uint64_t kMinRandomWord = 1ULL << 48U;

using SegmentHeader = std::array<std::uint64_t, 96>;

// A segment's cookie is its address xor a random word that is among mimalloc's variables. So a
// match proves whose segment it is, wherever a version keeps the two.
std::vector<std::uint64_t> possible_cookie_keys(Memory& memory, const LoadedModule& module) {
  std::vector<std::uint64_t> keys;
  for (const Range data : module.searchable_data()) {
    memory.scan(data, [&](Address /*where*/, std::uint64_t value) {
      if (value >= kMinRandomWord) keys.push_back(value);
      return true;
    });
  }
  std::sort(keys.begin(), keys.end());
  return keys;
}

// Version 2 counts its slices right after the cookie. Version 1 has its bytes somewhere before.
std::optional<std::uint64_t> segment_size(const SegmentHeader& header, std::size_t cookie) {
  const std::uint64_t slices = header[cookie + 1];
  if (slices >= kMinSegmentBytes / kSliceSize && slices < kMaxSegmentBytes / kSliceSize)
    return slices * kSliceSize;
  for (std::size_t index = cookie; index-- > 0;) {
    const std::uint64_t bytes = header[index];
    if (bytes >= kMinSegmentBytes && bytes < kMaxSegmentBytes && bytes % kPageSize == 0)
      return bytes;
  }
  return std::nullopt;
}

}  // namespace

bool may_be_mimallocs(const Mapping* mapping) {
  return mapping != nullptr && (mapping->path.empty() || mapping->path == "/anon_hugepage");
}

Known<std::optional<Range>> find_mimalloc_segment(Memory& memory, const LoadedModule& module,
                                                  Address address) {
  const std::vector<std::uint64_t> keys = possible_cookie_keys(memory, module);
  for (Address start = address.align_down(kSegmentAlignment);
       may_be_mimallocs(memory.mapping_at(start)); start = start - kSegmentAlignment) {
    if (address - start > kMaxSegmentSearch)
      return Unknown{fmt::format("its segments were searched for only {} back",
                                 size_in_words(kMaxSegmentSearch))};
    SegmentHeader header{};
    memory.read_once(start, buffer_of(header));
    for (std::size_t index = 0; index + 1 < header.size(); ++index) {
      if (!std::binary_search(keys.begin(), keys.end(), header[index] ^ start.value())) continue;
      const auto size = segment_size(header, index);
      if (!size || !may_be_mimallocs(memory.mapping_at(start + (*size - 1))))
        return Unknown{fmt::format("the size of its segment at {} cannot be read", start)};
      // An earlier, larger one may have been put over a segment that was given up.
      if (address - start < *size) return std::optional(Range{start, start + *size});
    }
  }
  return std::optional<Range>();
}

}  // namespace mpiwhy
