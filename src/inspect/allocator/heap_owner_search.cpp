#include "inspect/allocator/heap_owner_search.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMinReserveSize = 1U << 20U;
constexpr std::size_t kMaxRecords = 64;
constexpr std::uint64_t kRecordSize = 2 * kPageSize;

// A small number that was stored over the lower half of an old pointer.
bool is_half_overwritten(std::uint64_t word) {
  return static_cast<std::uint32_t>(word) < kPageSize && word > UINT32_MAX;
}

}  // namespace

std::optional<std::uint64_t> nearest_reference(Memory& memory, const std::vector<Range>& ranges,
                                               Range mapping, Address address) {
  std::optional<std::uint64_t> nearest;
  for (const Range data : ranges) {
    memory.scan(data, [&](Address /*where*/, std::uint64_t word) {
      const Address value(word);
      if (!mapping.contains(value) || value == address) return true;
      auto distance = std::max(value, address) - std::min(value, address);
      if (is_half_overwritten(word)) distance = kUnsureDistance;
      nearest = std::min(nearest.value_or(distance), distance);
      return true;
    });
  }
  return nearest;
}

std::vector<Range> mapped_records(Process& process, const LoadedModule& module) {
  std::vector<Range> records;
  for (const Range data : module.searchable_data()) {
    process.memory().scan(data, [&](Address /*where*/, std::uint64_t word) {
      const Address value(word);
      const Mapping* mapping = word != 0 && value.is_aligned(process.memory().page_size())
                                   ? process.memory().mapping_at(value)
                                   : nullptr;
      if (mapping != nullptr && mapping->writable && mapping->path.empty() &&
          process.module_at(value) == nullptr)
        records.push_back({value, std::min(value + kRecordSize, mapping->range.end)});
      return records.size() < kMaxRecords;
    });
  }
  return records;
}

// The loader's records, which every module points to, are in small mappings or in libc's heap.
bool holds_system_memory(Process& process, const LoadedModule& module,
                         const std::vector<Ptmalloc>& others) {
  bool found = false;
  for (const Range data : module.searchable_data()) {
    process.memory().scan(data, [&](Address /*where*/, std::uint64_t word) {
      const Address value(word);
      const Mapping* mapping = word != 0 ? process.memory().mapping_at(value) : nullptr;
      if (mapping == nullptr || !mapping->writable || process.module_at(value) != nullptr)
        return true;
      const auto holds_it = [&](const Ptmalloc& each) {
        return each.main_heap && each.main_heap->contains(value);
      };
      found = found || value.is_aligned(process.memory().page_size()) ||
              (mapping->range.size() >= kMinReserveSize && find_first(others, holds_it) == nullptr);
      return !found;
    });
  }
  return found;
}

}  // namespace mpiwhy
