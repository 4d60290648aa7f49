#include "inspect/allocator/ownership_query.h"

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "inspect/allocator/mimalloc_segments.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxPagesProbed = 4096;
constexpr std::uint64_t kLargeBlock = 16384;  // from here jemalloc shifts blocks by cache lines
constexpr std::uint64_t kCacheLine = 64;
constexpr std::uint64_t kMaxTableSize = 4U << 20U;

// The arguments of mallctl("arenas.lookup", &arena, &arena_size, &pointer, sizeof pointer).
struct Lookup {
  std::array<char, 16> name = {"arenas.lookup"};
  std::uint64_t arena = 0;
  std::uint64_t arena_size = sizeof(unsigned);
  Address pointer;
};

CallResult ask_mallctl(Replica& replica, Address function, Address address) {
  const Lookup lookup{.pointer = address};
  const std::uint64_t at = Replica::scratch_address().value();
  return replica.call(function,
                      {at, at + offsetof(Lookup, arena), at + offsetof(Lookup, arena_size),
                       at + offsetof(Lookup, pointer), sizeof(Address)},
                      std::string(as_text(bytes_of(lookup))));
}

}  // namespace

Known<bool> AllocatorOracle::owns(Address address) {
  const Address function = module_.defined(known_.marker).value();
  const CallResult result = known_.query == OwnershipQuery::kMallctl
                                ? ask_mallctl(replica_, function, address)
                                : replica_.call(function, {address.value(), 0});
  // Allocators look a foreign address up in their tables without a check, and then fault near null
  // or near the address. That means no. A fault elsewhere is in a page that a core left out.
  const Address fault(result.value);
  if (result.outcome == CallResult::Outcome::kFaulted &&
      (fault.value() < kMaxTableSize || fault - (address - kMaxTableSize) < 2 * kMaxTableSize)) {
    return false;
  }
  if (!result.returned()) return Unknown{result.reason};
  const auto as_int = static_cast<std::int32_t>(result.value);
  switch (known_.query) {
    case OwnershipQuery::kMallctl:
      if (as_int == 0 || as_int == EINVAL) return as_int == 0;
      return Unknown{"this version has no arenas.lookup"};
    case OwnershipQuery::kReturnsOne:
      if (as_int == 0) return Unknown{"it does not track ownership"};
      return as_int == 1;
    case OwnershipQuery::kReturnsTrue: return static_cast<std::uint8_t>(result.value) != 0;
    default: return result.value != 0;
  }
}

std::optional<std::uint64_t> AllocatorOracle::size_of(Address block) {
  return known_.size_function.empty() ? std::nullopt : result_of(known_.size_function, block);
}

// Nothing for 0 too.
std::optional<std::uint64_t> AllocatorOracle::result_of(std::string_view name, Address argument) {
  const auto function = module_.defined(name);
  if (!function) return std::nullopt;
  const CallResult result = replica_.call(*function, {argument.value(), 0});
  if (!result.returned() || result.value == 0) return std::nullopt;
  return result.value;
}

Pointer AllocatorOracle::describe(Address address) const {
  return {address,
          Pointer::Place::kHeap,
          module_.index,
          Certainty::kProved,
          "in the heap",
          fmt::format("{} itself says so: its {}() was asked, in a copy of the memory", known_.name,
                      known_.marker)};
}

Known<std::optional<Pointer>> AllocatorOracle::claim_by_segment(Address address) {
  // In every form of its version number, the first digit is the major version.
  const auto version = static_cast<int>(result_of(known_.version_symbol, Address()).value_or(0));
  if (std::to_string(version).front() >= '3') return claim_by_huge_page(address);
  const auto segment = find_mimalloc_segment(memory_, module_, address);
  if (!segment) return Unknown{segment.reason()};
  if (!*segment) return std::optional<Pointer>();
  Pointer pointer = describe(address);
  pointer.how = fmt::format("it is in a segment of {} at {}, whose header has this {}'s cookie",
                            size_in_words((*segment)->size()), (*segment)->start, known_.name);
  return std::optional(pointer);
}

// mimalloc 3 has no segments, and knows a huge block only by nearly its first 4 MiB.
Known<std::optional<Pointer>> AllocatorOracle::claim_by_huge_page(Address address) {
  constexpr std::uint64_t kStep = 2U << 20U;
  constexpr std::uint64_t kSlice = 64U << 10U;
  constexpr std::uint64_t kMaxSearch = 64ULL << 30U;
  const auto huge_size_at = [&](Address probe) -> std::uint64_t {
    const std::uint64_t size = result_of("mi_usable_size", probe).value_or(0);
    return size > kStep ? size : 0;
  };
  const auto is_own = [&](Address probe) {
    const Known<bool> answer = owns(probe);
    return answer && *answer;
  };
  for (Address start = address.align_down(kStep); may_be_mimallocs(memory_.mapping_at(start));
       start = start - kStep) {
    if (address - start > kMaxSearch)
      return Unknown{
          fmt::format("a block's start was searched for only {} back", size_in_words(kMaxSearch))};
    const Known<bool> answer = owns(start);
    if (!answer) return Unknown{answer.reason()};
    if (!*answer) continue;
    const std::uint64_t size = huge_size_at(start);
    if (size == 0) break;
    for (const Address first = start; first - start < 2 * kStep && is_own(start - kSlice) &&
                                      huge_size_at(start - kSlice) == size;)
      start = start - kSlice;
    // A header before the block may push its end into one more slice.
    if (address - start >= size + kSlice) break;
    Pointer pointer = describe(address);
    if (address - start >= size) pointer.certainty = Certainty::kLikely;
    pointer.state = Pointer::State::kInterior;
    pointer.state_detail =
        fmt::format("that block holds {}, and starts near {}", size_in_words(size), start);
    return std::optional(pointer);
  }
  return std::optional<Pointer>();
}

Known<std::optional<Pointer>> AllocatorOracle::claim(Address address) {
  const Known<bool> answer = owns(address);
  if (!answer) return Unknown{answer.reason()};
  if (!*answer)
    return known_.name == "mimalloc" ? claim_by_segment(address) : std::optional<Pointer>();
  Pointer pointer = describe(address);
  // Blocks that are packed from the start of a page all keep the alignment that their size has.
  std::uint64_t alignment = kWordSize;
  const auto size = size_of(address);
  if (size) alignment = std::min(*size & -*size, *size < kLargeBlock ? kPageSize : kCacheLine);
  if (!address.is_aligned(alignment)) {
    pointer.state = Pointer::State::kInterior;
    pointer.state_detail = fmt::format("no block {}starts at an address like this one",
                                       size ? fmt::format("of {} ", size_in_words(*size)) : "");
  }
  return std::optional(pointer);
}

std::optional<Pointer> AllocatorOracle::claim_middle(Address address, Address lowest) {
  if (known_.size_function.empty()) return std::nullopt;
  Address page = address.align_down(kPageSize);
  for (std::uint64_t i = 0; i < kMaxPagesProbed && page > lowest; ++i) {
    page = page - kPageSize;
    const Known<bool> answer = owns(page);
    if (!answer) break;
    if (!*answer) continue;
    // It may also be the last page of the block before. A first page has an owned one a block on.
    const auto size = size_of(page);
    if (!size || address - page >= *size + kPageSize) break;
    const auto ends_at = [&](Address last) {
      const Known<bool> is_own = owns(last);
      return is_own && *is_own;
    };
    if (!ends_at(page + *size) && !ends_at(page + (*size - 1)) &&
        !ends_at(page + (*size - 2 * kPageSize)))
      break;
    Pointer pointer = describe(address);
    pointer.certainty = Certainty::kLikely;
    pointer.state = Pointer::State::kInterior;
    pointer.state_detail =
        fmt::format("that block holds {}, and starts near {}", size_in_words(*size), page);
    return pointer;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
