// What the dynamic loader sees of a file: its exports, its imports and the libraries it needs.
// It uses no section header, so it works on any stripped file and on a file rebuilt from memory.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "image/elf_file.h"

namespace mpiwhy {

// A word that the loader fills in with what a symbol binds to.
struct Slot {
  std::uint64_t address = 0;
  std::uint32_t type = 0;  // of the relocation
  std::string_view symbol;
  std::string_view version;  // empty if any will do
};

std::uint32_t gnu_hash(std::string_view name);

class DynamicTable {
 public:
  explicit DynamicTable(const ElfFile& file);

  std::string_view soname() const { return soname_; }
  const std::vector<std::string_view>& needed() const { return needed_; }

  // Whether it was linked with -Bsymbolic, and so prefers its own definitions.
  bool is_symbolic() const;

  // Whether its thread-local variables must lie beside the thread pointer.
  bool needs_static_tls() const { return (value(DT_FLAGS) & DF_STATIC_TLS) != 0; }

  // Where the list of its constructors is, and its size in bytes.
  std::pair<std::uint64_t, std::uint64_t> constructors() const {
    return {value(DT_INIT_ARRAY), value(DT_INIT_ARRAYSZ)};
  }

  // The address of the definition that the loader would accept for this name and version.
  std::optional<std::uint64_t> find(std::string_view name, std::string_view version = {}) const;
  std::optional<Elf64_Sym> find_symbol(std::string_view name, std::string_view version = {}) const;
  // Whether a linker would find it. A hidden version serves only programs that were linked long
  // ago.
  bool offers_to_linker(std::string_view name) const;
  // A quick test by the name's gnu_hash, for a search through many files.
  bool may_define(std::uint32_t hash) const;

  // Whether it needs a symbol whose name passes the test. This is quicker than slots().
  bool imports(bool (*wanted)(std::string_view)) const;

  // The slots whose symbol passes the test. A slot without a symbol has an empty name.
  std::vector<Slot> slots(const std::function<bool(std::string_view)>& wanted) const;

  Bytes symbols() const;
  Bytes strings() const { return strings_; }

 private:
  std::uint64_t value(std::int64_t tag) const;
  Bytes table(std::int64_t tag) const;
  void read_versions();
  std::uint16_t version_index(std::uint32_t symbol) const;
  std::string_view version_name(std::uint32_t symbol) const;
  std::vector<std::uint32_t> hash_chain(std::string_view name) const;
  std::uint32_t symbol_count() const;

  const ElfFile& file_;
  std::map<std::int64_t, std::uint64_t> values_;
  Bytes symbols_;
  Bytes strings_;
  Bytes gnu_hash_;
  Bytes filter_;  // its Bloom filter
  std::uint32_t filter_shift_ = 0;
  Bytes version_indexes_;
  std::string_view soname_;
  std::vector<std::string_view> needed_;
  std::map<std::uint16_t, std::string_view> versions_;
};

}  // namespace mpiwhy
