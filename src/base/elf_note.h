// The notes of an ELF note segment, in a core or in a library.
#pragma once

#include <elf.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace mpiwhy {

struct ElfNote {
  std::string_view owner;
  std::uint32_t type = 0;
  Bytes content;
};

// Stops at the first note that is not whole.
inline std::vector<ElfNote> parse_notes(Bytes segment, std::uint64_t alignment = 4) {
  const auto padded = [&](std::uint64_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  std::vector<ElfNote> notes;
  std::uint64_t offset = 0;
  while (const auto header = load<Elf64_Nhdr>(segment, offset)) {
    const std::uint64_t owner_at = offset + sizeof(Elf64_Nhdr);
    const std::uint64_t content_at = padded(owner_at + header->n_namesz);
    const Bytes content = slice(segment, content_at, header->n_descsz);
    if (header->n_namesz == 0 || content.size() != header->n_descsz) break;
    notes.push_back(
        {load_string(slice(segment, owner_at, header->n_namesz)), header->n_type, content});
    offset = padded(content_at + header->n_descsz);
  }
  return notes;
}

}  // namespace mpiwhy
