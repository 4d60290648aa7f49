#include "image/dynamic_table.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::uint16_t kHiddenVersion = 0x8000;
constexpr std::size_t kMaxChainLength = 1U << 16U;

std::uint32_t entry(Bytes table, std::uint64_t index) {
  return load<std::uint32_t>(table, index * 4).value_or(0);
}

// DT_GNU_HASH: a header, a Bloom filter, buckets, then one hash for each exported symbol.
struct GnuHash {
  explicit GnuHash(Bytes table)
      : bucket_count(entry(table, 0)),
        first_symbol(entry(table, 1)),
        buckets(slice(table, 16 + std::uint64_t{entry(table, 2)} * 8, bucket_count * 4ULL)),
        hashes(slice(table, 16 + std::uint64_t{entry(table, 2)} * 8 + bucket_count * 4ULL)) {}

  // Past the end of the table it reads as the end of a chain.
  std::uint32_t hash_of(std::uint32_t symbol) const {
    return load<std::uint32_t>(hashes, std::uint64_t{symbol - first_symbol} * 4).value_or(1);
  }
  bool ends_chain(std::uint32_t symbol) const { return (hash_of(symbol) & 1U) != 0; }

  std::uint32_t bucket_count;
  std::uint32_t first_symbol;
  Bytes buckets;
  Bytes hashes;
};

std::uint32_t system_v_hash(std::string_view name) {
  std::uint32_t hash = 0;
  for (const char letter : name) {
    hash = (hash << 4U) + static_cast<unsigned char>(letter);
    hash = (hash ^ ((hash & 0xf0000000U) >> 24U)) & 0x0fffffffU;
  }
  return hash;
}

}  // namespace

std::uint32_t gnu_hash(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
  return hash;
}

DynamicTable::DynamicTable(const ElfFile& file) : file_(file) {
  const Elf64_Phdr* segment = file.head().segment(PT_DYNAMIC);
  if (segment == nullptr) return;
  const Bytes entries = slice(file.bytes(), segment->p_offset, segment->p_filesz);
  std::vector<std::uint64_t> needed;
  for (std::uint64_t at = 0; const auto each = load<Elf64_Dyn>(entries, at); at += sizeof(*each)) {
    if (each->d_tag == DT_NULL) break;
    if (each->d_tag == DT_NEEDED) needed.push_back(each->d_un.d_val);
    values_[each->d_tag] = each->d_un.d_val;
  }
  symbols_ = table(DT_SYMTAB);
  strings_ = slice(table(DT_STRTAB), 0, value(DT_STRSZ));
  gnu_hash_ = table(DT_GNU_HASH);
  filter_ = slice(gnu_hash_, 16, entry(gnu_hash_, 2) * 8ULL);
  filter_shift_ = entry(gnu_hash_, 3) % 32;
  version_indexes_ = table(DT_VERSYM);
  if (values_.contains(DT_SONAME)) soname_ = load_string(strings_, value(DT_SONAME));
  for (const std::uint64_t name : needed) needed_.push_back(load_string(strings_, name));
  read_versions();
}

std::uint64_t DynamicTable::value(std::int64_t tag) const {
  const auto found = values_.find(tag);
  return found == values_.end() ? 0 : found->second;
}

Bytes DynamicTable::table(std::int64_t tag) const {
  return value(tag) == 0 ? Bytes() : file_.at(value(tag));
}

bool DynamicTable::is_symbolic() const {
  return values_.contains(DT_SYMBOLIC) || (value(DT_FLAGS) & DF_SYMBOLIC) != 0;
}

void DynamicTable::read_versions() {
  for (Bytes rest = table(DT_VERDEF); const auto defined = load<Elf64_Verdef>(rest);) {
    const auto name = load<Elf64_Verdaux>(rest, defined->vd_aux);
    if (name && (defined->vd_flags & VER_FLG_BASE) == 0) {
      versions_[defined->vd_ndx] = load_string(strings_, name->vda_name);
    }
    rest = defined->vd_next == 0 ? Bytes() : slice(rest, defined->vd_next);
  }
  for (Bytes rest = table(DT_VERNEED); const auto library = load<Elf64_Verneed>(rest);) {
    for (Bytes names = slice(rest, library->vn_aux);
         const auto name = load<Elf64_Vernaux>(names);) {
      versions_[name->vna_other] = load_string(strings_, name->vna_name);
      names = name->vna_next == 0 ? Bytes() : slice(names, name->vna_next);
    }
    rest = library->vn_next == 0 ? Bytes() : slice(rest, library->vn_next);
  }
}

std::uint16_t DynamicTable::version_index(std::uint32_t symbol) const {
  return load<std::uint16_t>(version_indexes_, symbol * 2ULL).value_or(VER_NDX_GLOBAL);
}

std::string_view DynamicTable::version_name(std::uint32_t symbol) const {
  const auto found = versions_.find(version_index(symbol) % kHiddenVersion);
  return found == versions_.end() ? std::string_view() : found->second;
}

bool DynamicTable::imports(bool (*wanted)(std::string_view)) const {
  const Bytes table = symbols();
  // The hash table of a file without exports does not give the number of its symbols.
  if (table.size() <= sizeof(Elf64_Sym)) return !slots(wanted).empty();
  for (std::uint64_t at = 0; const auto symbol = load<Elf64_Sym>(table, at);
       at += sizeof(Elf64_Sym)) {
    if (symbol->st_shndx == SHN_UNDEF && wanted(load_string(strings_, symbol->st_name)))
      return true;
  }
  return false;
}

bool DynamicTable::may_define(std::uint32_t hash) const {
  const auto word = load<std::uint64_t>(filter_, ((hash / 64) & (filter_.size() / 8 - 1)) * 8);
  return !word || ((*word >> (hash % 64)) & (*word >> ((hash >> filter_shift_) % 64)) & 1U) != 0;
}

std::vector<std::uint32_t> DynamicTable::hash_chain(std::string_view name) const {
  std::vector<std::uint32_t> chain;
  const std::uint32_t hash = gnu_hash(name);
  if (!may_define(hash)) return chain;
  if (const GnuHash hashed(gnu_hash_); hashed.bucket_count != 0) {
    for (auto symbol = entry(hashed.buckets, hash % hashed.bucket_count); symbol != 0; ++symbol) {
      if ((hashed.hash_of(symbol) | 1U) == (hash | 1U)) chain.push_back(symbol);
      if (hashed.ends_chain(symbol)) break;
    }
  } else if (const Bytes old = table(DT_HASH); entry(old, 0) != 0) {
    const std::uint64_t buckets = entry(old, 0);
    std::uint32_t symbol = entry(old, 2 + system_v_hash(name) % buckets);
    for (; symbol != 0 && chain.size() < kMaxChainLength;
         symbol = entry(old, 2 + buckets + symbol)) {
      chain.push_back(symbol);
    }
  }
  return chain;
}

std::optional<std::uint64_t> DynamicTable::find(std::string_view name,
                                                std::string_view version) const {
  const auto symbol = find_symbol(name, version);
  return symbol ? std::optional(symbol->st_value) : std::nullopt;
}

std::optional<Elf64_Sym> DynamicTable::find_symbol(std::string_view name,
                                                   std::string_view version) const {
  std::optional<Elf64_Sym> superseded;
  for (const std::uint32_t index : hash_chain(name)) {
    const auto symbol = load<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
    if (!symbol || symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        load_string(strings_, symbol->st_name) != name) {
      continue;
    }
    const std::string_view offered = version_name(index);
    if (!version.empty()) {
      if (offered.empty() || offered == version) return symbol;
    } else if (version_index(index) < kHiddenVersion) {
      return symbol;
    } else {
      superseded = symbol;
    }
  }
  return superseded;
}

bool DynamicTable::offers_to_linker(std::string_view name) const {
  return any_of(hash_chain(name), [&](std::uint32_t index) {
    const auto symbol = load<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
    return symbol && load_string(strings_, symbol->st_name) == name &&
           version_index(index) < kHiddenVersion;
  });
}

std::vector<Slot> DynamicTable::slots(const std::function<bool(std::string_view)>& wanted) const {
  // The relative relocations come first, are most of the table, and have no symbol.
  const Bytes data =
      slice(slice(table(DT_RELA), 0, value(DT_RELASZ)), value(DT_RELACOUNT) * sizeof(Elf64_Rela));
  const Bytes calls = slice(table(DT_JMPREL), 0, value(DT_PLTRELSZ));
  std::vector<Slot> slots;
  // A large C++ library has many relocations for each symbol.
  std::vector<bool> is_unwanted(symbols_.size() / sizeof(Elf64_Sym));
  for (const Bytes relocations : {calls, data}) {
    for (std::uint64_t at = 0; const auto relocation = load<Elf64_Rela>(relocations, at);
         at += sizeof(Elf64_Rela)) {
      const std::uint32_t index = ELF64_R_SYM(relocation->r_info);
      const auto symbol = load<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
      if (!symbol || relocation->r_addend != 0 || is_unwanted[index]) continue;
      const std::string_view name = load_string(strings_, symbol->st_name);
      is_unwanted[index] = !wanted(name);
      if (is_unwanted[index]) continue;
      slots.push_back({relocation->r_offset,
                       static_cast<std::uint32_t>(ELF64_R_TYPE(relocation->r_info)), name,
                       version_name(index)});
    }
  }
  return slots;
}

std::uint32_t DynamicTable::symbol_count() const {
  const GnuHash hashed(gnu_hash_);
  if (hashed.bucket_count == 0) return entry(table(DT_HASH), 1);
  std::uint32_t last = 0;
  for (std::uint64_t i = 0; i < hashed.buckets.size() / 4; ++i) {
    last = std::max(last, entry(hashed.buckets, i));
  }
  if (last == 0) return hashed.first_symbol;
  while (!hashed.ends_chain(last)) ++last;
  return last + 1;
}

Bytes DynamicTable::symbols() const {
  return slice(symbols_, 0, symbol_count() * sizeof(Elf64_Sym));
}

}  // namespace mpiwhy
