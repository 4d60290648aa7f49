#include "target/target.h"

#include <elf.h>

#include <algorithm>

namespace mpiwhy {

ThreadState thread_from(int tid, const RegisterSet& set) {
  return {tid, std::nullopt, set.registers, set.thread_pointer, std::nullopt, set.system_call};
}

const Mapping* find_mapping(const std::vector<Mapping>& mappings, Address address) {
  const auto after = std::upper_bound(
      mappings.begin(), mappings.end(), address,
      [](Address value, const Mapping& mapping) { return value < mapping.range.start; });
  if (after == mappings.begin() || !std::prev(after)->range.contains(address)) return nullptr;
  return &*std::prev(after);
}

void set_mapped_file(Mapping& mapping, std::string_view name) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (!name.starts_with('/')) return;  // [heap], [stack] and the like, which cores do not name
  mapping.deleted = name.ends_with(kDeleted);
  if (mapping.deleted) name.remove_suffix(kDeleted.size());
  mapping.path = name;
}

std::map<std::uint64_t, std::uint64_t> parse_auxiliary_vector(Bytes bytes) {
  std::map<std::uint64_t, std::uint64_t> values;
  for (std::uint64_t at = 0; const auto entry = load<Elf64_auxv_t>(bytes, at);
       at += sizeof(Elf64_auxv_t)) {
    if (entry->a_type == AT_NULL) break;
    values[entry->a_type] = entry->a_un.a_val;
  }
  return values;
}

}  // namespace mpiwhy
