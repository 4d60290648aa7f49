#include "image/elf_file.h"

#include <libelf.h>
#include <sys/mman.h>

#include <cerrno>

#include "base/containers.h"
#include "base/elf_note.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "image/container_files.h"

namespace mpiwhy {
namespace {

std::string find_build_id(Bytes file, const std::vector<Elf64_Phdr>& segments) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const Bytes notes = slice(file, segment.p_offset, segment.p_filesz);
    for (const ElfNote& note : parse_notes(notes, segment.p_align == 8 ? 8 : 4)) {
      if (note.owner != "GNU" || note.type != NT_GNU_BUILD_ID) continue;
      return in_hexadecimal(as_text(note.content));
    }
  }
  return {};
}

}  // namespace

std::optional<ElfHead> ElfHead::parse(Bytes start) {
  const auto header = load<Elf64_Ehdr>(start);
  if (!header || !as_text(start).starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      architecture_of(header->e_machine) == nullptr ||
      (header->e_type != ET_DYN && header->e_type != ET_EXEC)) {
    return std::nullopt;
  }
  ElfHead head{architecture_of(header->e_machine)};
  head.segments.reserve(std::min<std::size_t>(header->e_phnum, start.size() / sizeof(Elf64_Phdr)));
  for (std::uint64_t i = 0; i < header->e_phnum; ++i) {
    const auto segment = load<Elf64_Phdr>(start, header->e_phoff + i * sizeof(Elf64_Phdr));
    if (!segment) return std::nullopt;
    head.segments.push_back(*segment);
  }
  if (head.segment(PT_LOAD) == nullptr) return std::nullopt;
  head.build_id = find_build_id(start, head.segments);
  return head;
}

const Elf64_Phdr* ElfHead::segment(std::uint32_t type) const {
  return find_first(segments, [&](const Elf64_Phdr& each) { return each.p_type == type; });
}

const Elf64_Phdr* ElfHead::load_at(std::uint64_t address) const {
  return find_first(segments, [&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && address - each.p_vaddr < each.p_memsz;
  });
}

std::vector<Elf64_Phdr> ElfHead::loads() const {
  std::vector<Elf64_Phdr> loads = segments;
  std::erase_if(loads, [](const Elf64_Phdr& each) { return each.p_type != PT_LOAD; });
  return loads;
}

std::unique_ptr<ElfFile> ElfFile::open(const std::string& path) {
  const RegularFile file = open_for_mapping(path);
  if (file.size == 0) throw Error("is empty");
  // Writable, in private, because libelf notes in a section's header that it has unpacked it.
  void* mapped = mmap(nullptr, file.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                      file.descriptor.get(), 0);
  if (mapped == MAP_FAILED) throw Error("cannot be mapped: {}", error_text(errno));
  std::unique_ptr<ElfFile> elf(new ElfFile);
  elf->path_ = path;
  elf->modified_ = file.modified;
  elf->bytes_ = {static_cast<const char*>(mapped), file.size};
  elf->parse();
  return elf;
}

std::unique_ptr<ElfFile> ElfFile::from_bytes(std::string bytes) {
  std::unique_ptr<ElfFile> elf(new ElfFile);
  elf->owned_ = std::move(bytes);
  elf->bytes_ = elf->owned_;
  elf->parse();
  return elf;
}

ElfFile::~ElfFile() {
  elf_end(handle_);
  if (owned_.empty() && !bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void ElfFile::parse() {
  auto head = ElfHead::parse(bytes_);
  if (!head) throw Error("is not a program or library for x86-64 or AArch64");
  head_ = std::make_shared<ElfHead>(std::move(*head));
}

Bytes ElfFile::at(std::uint64_t address) const {
  const Elf64_Phdr* segment = head_->load_at(address);
  if (segment == nullptr) return {};
  return slice(slice(bytes_, segment->p_offset, segment->p_filesz), address - segment->p_vaddr);
}

std::optional<Elf64_Shdr> ElfFile::section(std::uint32_t index) const {
  const auto header = *load<Elf64_Ehdr>(bytes_);
  if (index >= header.e_shnum) return std::nullopt;
  return load<Elf64_Shdr>(bytes_, header.e_shoff + index * sizeof(Elf64_Shdr));
}

std::optional<Elf64_Shdr> ElfFile::section(std::string_view name) const {
  const auto names = section(load<Elf64_Ehdr>(bytes_)->e_shstrndx);
  if (!names) return std::nullopt;
  for (std::uint32_t index = 0; const auto each = section(index); ++index) {
    if (each->sh_type != SHT_NOBITS && load_string(content(*names), each->sh_name) == name) {
      return each;
    }
  }
  return std::nullopt;
}

Bytes ElfFile::content(const Elf64_Shdr& section) const {
  return slice(bytes_, section.sh_offset, section.sh_size);
}

Elf* ElfFile::handle() {
  if (handle_ == nullptr) {
    elf_version(EV_CURRENT);
    handle_ = elf_memory(const_cast<char*>(bytes_.data()), bytes_.size());
  }
  return handle_;
}

}  // namespace mpiwhy
