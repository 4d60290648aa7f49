#include "image/symbol_index.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

// libiberty's, which not every distribution gives a header for. The C++ runtime's own copy cannot
// be told to go on past a deep nesting of templates.
extern "C" char* cplus_demangle_v3(const char* mangled, int options);

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxPlainSearches = 40;
// The demangler's stack grows with the name.
constexpr std::size_t kMaxDemangledNameLength = 16384;

std::string_view unversioned(std::string_view name) { return name.substr(0, name.find('@')); }

// A compiler marks the parts and copies that it makes of a function. To the user they are all one.
std::string_view without_clone_suffix(std::string_view name) {
  for (const std::string_view mark :
       {".cold", ".isra.", ".part.", ".constprop.", ".lto_priv.", ".llvm."}) {
    name = name.substr(0, name.find(mark, 1));
  }
  return name;
}

bool is_code_or_data(const Elf64_Sym& symbol) {
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  // The signal trampoline in AArch64's vDSO has a size, but no type.
  const bool is_untyped_code = type == STT_NOTYPE && symbol.st_size != 0;
  return symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
         (is_untyped_code || type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT);
}

template <typename Visit>
void for_each_definition(const SymbolTable& table, Visit visit) {
  for (std::uint64_t at = 0; const auto symbol = load<Elf64_Sym>(table.symbols, at);
       at += sizeof(Elf64_Sym)) {
    if (is_code_or_data(*symbol)) visit(*symbol);
  }
}

// Lower is better: free before cfree before __libc_free.
auto awkwardness(std::string_view name) {
  return std::tuple(name.find_first_not_of('_'), name.size(), name);
}

// gfortran writes __grid_MOD_refine, Intel's compilers grid_mp_refine_, and flang _QMgridPrefine.
std::optional<std::string> fortran_procedure(std::string_view name) {
  struct Scheme {
    std::string_view start, middle, end;
  };
  constexpr std::array kSchemes = {Scheme{"__", "_MOD_", ""}, Scheme{"", "_mp_", "_"},
                                   Scheme{"_QM", "P", ""}};
  const auto is_name = [](std::string_view text) {
    return !text.empty() && text[0] != '_' &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") ==
               std::string_view::npos;
  };
  for (const auto& [start, middle, end] : kSchemes) {
    if (name.size() < start.size() + end.size() || !name.starts_with(start) || !name.ends_with(end))
      continue;
    const std::string_view both =
        name.substr(start.size(), name.size() - start.size() - end.size());
    const std::size_t at = both.find(middle);
    if (at != std::string_view::npos && is_name(both.substr(0, at)) &&
        is_name(both.substr(at + middle.size())))
      return std::string(both).replace(at, middle.size(), "::");
  }
  return std::nullopt;
}

}  // namespace

SymbolTable SymbolTable::of(const ElfFile& file) {
  const auto symbols = file.section(".symtab");
  const auto strings = symbols ? file.section(symbols->sh_link) : std::nullopt;
  if (!strings) return {};
  return {file.content(*symbols), file.content(*strings)};
}

std::vector<Symbol> SymbolTable::functions() const {
  std::vector<Symbol> found;
  for_each_definition(*this, [&](const Elf64_Sym& symbol) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    found.push_back({load_string(strings, symbol.st_name), symbol.st_value, symbol.st_size});
  });
  return found;
}

std::vector<Symbol> SymbolTable::local_functions(bool (*wanted)(std::string_view)) const {
  std::vector<Symbol> found;
  for_each_definition(*this, [&](const Elf64_Sym& symbol) {
    const bool local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
                       ELF64_ST_VISIBILITY(symbol.st_other) == STV_HIDDEN;
    if (!local || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    const std::string_view name = load_string(strings, symbol.st_name);
    if (wanted(name)) found.push_back({name, symbol.st_value, symbol.st_size});
  });
  return found;
}

std::vector<VariableSymbol> SymbolTable::variables() const {
  std::vector<VariableSymbol> found;
  for (std::uint64_t at = 0; const auto symbol = load<Elf64_Sym>(symbols, at);
       at += sizeof *symbol) {
    const int type = ELF64_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || (type != STT_OBJECT && type != STT_TLS)) continue;
    const std::string_view name = load_string(strings, symbol->st_name);
    found.push_back({{name.substr(0, name.find('@')), symbol->st_value, symbol->st_size},
                     ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
                     type == STT_TLS});
  }
  return found;
}

std::optional<Symbol> SymbolTable::find(std::string_view name) const {
  std::optional<Symbol> found;
  for_each_definition(*this, [&](const Elf64_Sym& symbol) {
    const std::string_view each = load_string(slice(strings, symbol.st_name, name.size() + 1));
    if (each == name) found = {each, symbol.st_value, symbol.st_size};
  });
  return found;
}

template <typename Test, typename Visit>
void SymbolIndex::for_each_entry(Test wants_address, Visit visit) const {
  for (std::uint32_t table = 0; table < tables_.size(); ++table) {
    const Bytes symbols = tables_[table].symbols;
    for (std::uint64_t at = 0; at + sizeof(Elf64_Sym) <= symbols.size(); at += sizeof(Elf64_Sym)) {
      const Bytes record = symbols.subspan(at, sizeof(Elf64_Sym));
      if (!wants_address(*load<std::uint64_t>(record, offsetof(Elf64_Sym, st_value)))) continue;
      const auto symbol = *load<Elf64_Sym>(record);
      const auto size = static_cast<std::uint32_t>(std::min<std::uint64_t>(symbol.st_size, ~0U));
      if (is_code_or_data(symbol)) visit(Entry{symbol.st_value, size, table, symbol.st_name});
    }
  }
}

std::vector<SymbolIndex::Entry> SymbolIndex::nearest_below(std::uint64_t address) {
  const auto is_lower = [](const Entry& a, const Entry& b) { return a.address < b.address; };
  if (answers_.size() <= kMaxPlainSearches) {
    std::vector<Entry> nearest;
    std::uint64_t start = 0;
    const auto is_nearer = [&](std::uint64_t each) { return each - start <= address - start; };
    for_each_entry(is_nearer, [&](const Entry& each) {
      if (std::exchange(start, each.address) != each.address) nearest.clear();
      nearest.push_back(each);
    });
    return nearest;
  }
  if (entries_.empty()) {
    for_each_entry([](std::uint64_t) { return true; },
                   [&](const Entry& each) { entries_.push_back(each); });
    std::sort(entries_.begin(), entries_.end(), is_lower);
  }
  const auto after = std::upper_bound(entries_.begin(), entries_.end(), Entry{address}, is_lower);
  if (after == entries_.begin()) return {};
  return {std::lower_bound(entries_.begin(), after, *std::prev(after), is_lower), after};
}

std::optional<Symbol> SymbolIndex::at(std::uint64_t address) {
  const auto [answer, is_new] = answers_.try_emplace(address);
  std::optional<Symbol>& best = answer->second;
  if (!is_new) return best;
  for (const Entry& each : nearest_below(address)) {
    if (address != each.address && address - each.address >= each.size) continue;
    const auto name = unversioned(load_string(tables_[each.table].strings, each.name));
    if (!name.empty() && (!best || awkwardness(name) < awkwardness(best->name))) {
      best = {name, each.address, each.size};
    }
  }
  return best;
}

std::string demangle(std::string_view name) {
  std::string mangled(without_clone_suffix(name));
  if (auto procedure = fortran_procedure(mangled)) return *procedure;
  if (!name.starts_with("_Z") || name.size() > kMaxDemangledNameLength) return mangled;
  constexpr int kWithParameters = 1;
  constexpr int kWithQualifiers = 2;
  constexpr int kNoRecursionLimit = 1 << 18;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      cplus_demangle_v3(mangled.c_str(), kWithParameters | kWithQualifiers | kNoRecursionLimit),
      &std::free);
  return plain ? plain.get() : mangled;
}

}  // namespace mpiwhy
