#include "target/core_link_map.h"

#include <elf.h>

#include <set>

#include "base/containers.h"
#include "target/memory.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxSegments = 256;
constexpr std::size_t kMaxDynamicEntries = 1024;
constexpr std::size_t kMaxLibraries = 1U << 16U;
constexpr std::size_t kMaxNamespaces = 16;

// The public parts of r_debug and link_map. From its version 2, an r_debug links to the next
// namespace's.
struct Rendezvous {
  std::int32_t version;
  Address first, breakpoint, state, loader, next;
};
struct LinkEntry {
  std::uint64_t bias;
  Address name, dynamic, next;
};

class LinkMapReader {
 public:
  explicit LinkMapReader(Target& core) : state_(core.state()), memory_(core) {}

  std::vector<Mapping> read() {
    const Address headers = auxiliary(AT_PHDR);
    const Address start = headers.align_down(memory_.page_size());
    const std::vector<Elf64_Phdr> segments = segments_at(start);
    if (segments.empty()) return {};
    add(start, memory_.string(auxiliary(AT_EXECFN)).value_or("program"));
    Address next = rendezvous_of(segments, bias_of(start, segments));
    for (std::size_t count = 0; count < kMaxNamespaces; ++count) {
      const auto rendezvous = memory_.read<Rendezvous>(next);
      if (!rendezvous) break;
      add_libraries(rendezvous->first);
      next = rendezvous->version >= 2 ? rendezvous->next : Address();
    }
    return std::move(files_);
  }

 private:
  Address auxiliary(std::uint64_t type) const {
    const auto found = state_.auxiliary_vector.find(type);
    return Address(found != state_.auxiliary_vector.end() ? found->second : 0);
  }

  // A core keeps the first page of each ELF file. Empty unless such a file with code starts there.
  std::vector<Elf64_Phdr> segments_at(Address start) {
    const auto header = memory_.read<Elf64_Ehdr>(start);
    if (!header || !as_text(bytes_of(*header)).starts_with(ELFMAG)) return {};
    std::vector<Elf64_Phdr> segments;
    for (std::size_t i = 0; i < std::min<std::size_t>(header->e_phnum, kMaxSegments); ++i) {
      const auto each = memory_.read<Elf64_Phdr>(start + header->e_phoff + i * sizeof(Elf64_Phdr));
      if (each) segments.push_back(*each);
    }
    if (segment_of(segments, PT_LOAD) == nullptr) segments.clear();
    return segments;
  }

  static const Elf64_Phdr* segment_of(const std::vector<Elf64_Phdr>& segments, std::uint32_t type) {
    return find_first(segments, [&](const Elf64_Phdr& each) { return each.p_type == type; });
  }

  std::uint64_t bias_of(Address start, const std::vector<Elf64_Phdr>& segments) const {
    return start - Address(segment_of(segments, PT_LOAD)->p_vaddr).align_down(memory_.page_size());
  }

  Address rendezvous_of(const std::vector<Elf64_Phdr>& segments, std::uint64_t bias) {
    const Elf64_Phdr* dynamic = segment_of(segments, PT_DYNAMIC);
    for (std::size_t i = 0; dynamic != nullptr && i < kMaxDynamicEntries; ++i) {
      const auto entry =
          memory_.read<Elf64_Dyn>(Address(bias + dynamic->p_vaddr + i * sizeof(Elf64_Dyn)));
      if (!entry || entry->d_tag == DT_NULL) break;
      if (entry->d_tag == DT_DEBUG) return Address(entry->d_un.d_ptr);
    }
    return {};
  }

  // A library's addresses count from 0, so its bias is where it starts. The vDSO has no path.
  void add_libraries(Address first) {
    auto entry = memory_.read<LinkEntry>(first);
    for (std::size_t count = 0; entry && count < kMaxLibraries; ++count) {
      const std::string path = memory_.string(entry->name).value_or("");
      if (path.find('/') != std::string::npos) add(Address(entry->bias), path);
      entry = memory_.read<LinkEntry>(entry->next);
    }
  }

  void add(Address start, const std::string& path) {
    if (!added_.insert(start).second) return;
    const std::vector<Elf64_Phdr> segments = segments_at(start);
    for (const Elf64_Phdr& load : segments) {
      if (load.p_type != PT_LOAD) continue;
      const Address first(bias_of(start, segments) + load.p_vaddr);
      const Mapping* mapping = memory_.mapping_at(first);
      for (; mapping != nullptr && mapping->range.start < first + load.p_filesz;
           mapping = memory_.mapping_at(mapping->range.end)) {
        Mapping& file = files_.emplace_back(*mapping);
        file.path = path;
        file.file_offset = load.p_offset + (mapping->range.start - first);
      }
    }
  }

  const ProcessState& state_;
  Memory memory_;
  std::set<Address> added_;
  std::vector<Mapping> files_;
};

}  // namespace

std::vector<Mapping> files_in_link_map(Target& core) { return LinkMapReader(core).read(); }

}  // namespace mpiwhy
