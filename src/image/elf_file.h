// The bytes of one program or library, with its segments and sections.
// Addresses in this folder are the file's own, before the load bias is added.
#pragma once

#include <elf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "arch/architecture.h"
#include "base/bytes.h"

struct Elf;

namespace mpiwhy {

// What the first page of a file tells. Cores keep that page, so it identifies what was loaded.
struct ElfHead {
  const Architecture* architecture = nullptr;
  std::vector<Elf64_Phdr> segments;
  std::string build_id;  // in hexadecimal; empty if there is none

  static std::optional<ElfHead> parse(Bytes start);

  const Elf64_Phdr* segment(std::uint32_t type) const;
  const Elf64_Phdr* load_at(std::uint64_t address) const;
  std::vector<Elf64_Phdr> loads() const;
};

class ElfFile {
 public:
  // Both throw if the bytes are no program or library of a known architecture.
  static std::unique_ptr<ElfFile> open(const std::string& path);
  static std::unique_ptr<ElfFile> from_bytes(std::string bytes);

  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  const std::string& path() const { return path_; }
  std::int64_t modified() const { return modified_; }
  const ElfHead& head() const { return *head_; }
  std::shared_ptr<const ElfHead> shared_head() const { return head_; }
  Bytes bytes() const { return bytes_; }

  // From the address to the end of its segment, as the file has it: not relocated.
  Bytes at(std::uint64_t address) const;

  std::optional<Elf64_Shdr> section(std::string_view name) const;
  std::optional<Elf64_Shdr> section(std::uint32_t index) const;
  Bytes content(const Elf64_Shdr& section) const;

  // The handle that libdw needs. Null if libelf rejects the file.
  Elf* handle();

 private:
  ElfFile() = default;
  void parse();

  std::string path_;
  std::int64_t modified_ = 0;
  std::string owned_;  // empty if the bytes are mapped
  Bytes bytes_;
  std::shared_ptr<const ElfHead> head_;
  Elf* handle_ = nullptr;
};

}  // namespace mpiwhy
