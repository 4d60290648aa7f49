// Names for addresses, from symbol tables.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "image/elf_file.h"

namespace mpiwhy {

struct Symbol {
  std::string_view name;  // mangled, without its version
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

struct VariableSymbol : Symbol {
  bool is_global = false;
  bool is_thread_local = false;
};

struct SymbolTable {
  Bytes symbols;
  Bytes strings;

  // The file's .symtab; empty if it is stripped.
  static SymbolTable of(const ElfFile& file);

  std::vector<Symbol> functions() const;
  std::vector<VariableSymbol> variables() const;

  // The functions that the file keeps to itself, if their name passes the test.
  std::vector<Symbol> local_functions(bool (*wanted)(std::string_view)) const;

  std::optional<Symbol> find(std::string_view name) const;
};

class SymbolIndex {
 public:
  explicit SymbolIndex(std::vector<SymbolTable> tables) : tables_(std::move(tables)) {}

  // The symbol that covers the address, never merely the nearest: in a stripped library that
  // would be a wrong name. Of several aliases it gives the name that a user would have written.
  std::optional<Symbol> at(std::uint64_t address);

 private:
  struct Entry {
    std::uint64_t address;
    std::uint32_t size;
    std::uint32_t table : 2;
    std::uint32_t name : 30;
  };

  template <typename Test, typename Visit>
  void for_each_entry(Test wants_address, Visit visit) const;
  std::vector<Entry> nearest_below(std::uint64_t address);

  std::vector<SymbolTable> tables_;
  std::unordered_map<std::uint64_t, std::optional<Symbol>> answers_;
  std::vector<Entry> entries_;  // sorted; built only after enough look-ups to repay the sort
};

// C++ names, and Fortran's module procedures. Also drops suffixes such as ".cold" and ".isra.0".
std::string demangle(std::string_view name);

}  // namespace mpiwhy
