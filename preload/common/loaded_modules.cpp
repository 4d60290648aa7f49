#include "preload/common/loaded_modules.h"

#include <link.h>
#include <sys/mman.h>

#include <span>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] const char* gnu_get_libc_version();
[[gnu::weak, gnu::visibility("default")]] int __register_atfork(void (*)(), void (*)(), void (*)(),
                                                                void* library);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "preload/arch/host.h"

namespace mpiwhy::recorder {
namespace {

constexpr Elf64_Half kHiddenVersion = 0x8000;

template <typename T>
T* at(std::uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class Module {
 public:
  explicit Module(const dl_phdr_info& info) : info_(info) {}

  const dl_phdr_info& info() const { return info_; }

  bool holds(const void* pointer, std::uint32_t type = PT_LOAD, std::uint32_t flags = 0) const {
    const std::uint64_t address = reinterpret_cast<std::uint64_t>(pointer) - info_.dlpi_addr;
    for (const Elf64_Phdr& segment : segments()) {
      if (segment.p_type == type && (segment.p_flags & flags) == flags &&
          address - segment.p_vaddr < segment.p_memsz)
        return true;
    }
    return false;
  }

  const Elf64_Sym* find_symbol(std::string_view name) const {
    if (const auto* table = pointer<const std::uint32_t>(DT_GNU_HASH)) return find_gnu(table, name);
    const auto* old_table = pointer<const std::uint32_t>(DT_HASH);
    for (std::uint32_t index = 1; old_table != nullptr && index < old_table[1]; ++index) {
      if (defines(index, name)) return &symbol(index);
    }
    return nullptr;
  }

  void* find(std::string_view name) const {
    const Elf64_Sym* found = find_symbol(name);
    if (found == nullptr) return nullptr;
    void* address = at<void>(info_.dlpi_addr + found->st_value);
    if (ELF64_ST_TYPE(found->st_info) != STT_GNU_IFUNC) return address;
    return reinterpret_cast<void* (*)()>(address)();
  }

  // Visits each relocation that has a symbol, with that symbol.
  template <typename Visit>
  void each_slot(Visit visit) const {
    const Elf64_Sym* table = symbols();
    for (const auto part : {relocations(), plt_relocations()}) {
      for (const Elf64_Rela& each : part) {
        if (ELF64_R_SYM(each.r_info) != 0) visit(each, table[ELF64_R_SYM(each.r_info)]);
      }
    }
  }

  std::span<const Elf64_Rela> relocations() const {
    return {pointer<const Elf64_Rela>(DT_RELA), value(DT_RELASZ) / sizeof(Elf64_Rela)};
  }
  std::span<const Elf64_Rela> plt_relocations() const {
    return {pointer<const Elf64_Rela>(DT_JMPREL), value(DT_PLTRELSZ) / sizeof(Elf64_Rela)};
  }
  const Elf64_Sym* symbols() const { return pointer<const Elf64_Sym>(DT_SYMTAB); }
  const Elf64_Sym& symbol(std::size_t index) const { return symbols()[index]; }
  const char* names() const { return pointer<const char>(DT_STRTAB); }
  std::string_view name_of(const Elf64_Sym& symbol) const { return names() + symbol.st_name; }

  // The loader's r_debug. Only the main program points to it.
  const r_debug* rendezvous() const { return at<const r_debug>(value(DT_DEBUG)); }

  // The loader protects only the whole pages of that segment.
  bool is_protected(const void* pointer) const {
    const std::uint64_t last = reinterpret_cast<std::uint64_t>(pointer) | (host::page_size() - 1);
    return holds(at<void>(last), PT_GNU_RELRO);
  }

 private:
  std::span<const Elf64_Phdr> segments() const { return {info_.dlpi_phdr, info_.dlpi_phnum}; }

  std::uint64_t value(std::int64_t tag) const {
    for (const Elf64_Phdr& segment : segments()) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = at<const Elf64_Dyn>(info_.dlpi_addr + segment.p_vaddr);
           entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
      }
    }
    return 0;
  }

  // The loader adds the bias in place, but not where the section is read-only.
  template <typename T>
  T* pointer(std::int64_t tag) const {
    const std::uint64_t address = value(tag);
    if (address == 0) return nullptr;
    return at<T>(holds(at<void>(address)) ? address : address + info_.dlpi_addr);
  }

  bool defines(std::uint32_t index, std::string_view name) const {
    const Elf64_Sym& found = symbol(index);
    const auto* versions = pointer<const Elf64_Half>(DT_VERSYM);
    return found.st_shndx != SHN_UNDEF && name_of(found) == name &&
           (versions == nullptr || (versions[index] & kHiddenVersion) == 0);
  }

  // Four words, a Bloom filter, the buckets, and the chains of hashes, each ended by an odd one.
  const Elf64_Sym* find_gnu(const std::uint32_t* table, std::string_view name) const {
    std::uint32_t hash = 5381;
    for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
    if (table[0] == 0) return nullptr;
    const std::uint32_t* buckets = table + 4 + 2 * static_cast<std::size_t>(table[2]);
    const std::uint32_t* chains = buckets + table[0];
    for (std::uint32_t index = buckets[hash % table[0]]; index != 0; ++index) {
      const std::uint32_t listed = chains[index - table[1]];
      if ((listed | 1U) == (hash | 1U) && defines(index, name)) return &symbol(index);
      if ((listed & 1U) != 0) break;
    }
    return nullptr;
  }

  const dl_phdr_info& info_;
};

// In the order of loading, until visit() is true.
template <typename Visit>
void each_module(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* info, std::size_t /*size*/,
                     void* data) { return (*static_cast<Visit*>(data))(Module(*info)) ? 1 : 0; },
                  &visit);
}

constinit std::size_t modules_at_start = SIZE_MAX;
constinit const link_map* first_entry = nullptr;

const void* own_address() { return reinterpret_cast<const void*>(&own_address); }

// Where the loader would bind a call that a module from the start makes.
void* find_at_start(std::string_view name) {
  void* found = nullptr;
  std::size_t position = 0;
  each_module([&](const Module& module) {
    if (position++ >= modules_at_start) return true;
    found = module.find(name);
    return found != nullptr;
  });
  return found;
}

void replace_in(const Module& module, void*& pointer, void* value) {
  void* page = at<void>(reinterpret_cast<std::uint64_t>(&pointer) & ~(host::page_size() - 1));
  const bool is_protected = module.is_protected(static_cast<const void*>(&pointer));
  if (is_protected && mprotect(page, host::page_size(), PROT_READ | PROT_WRITE) != 0) return;
  pointer = value;
  if (is_protected) mprotect(page, host::page_size(), PROT_READ);
}

}  // namespace

Place place_of(const void* address) {
  Place place;
  each_module([&](const Module& module) {
    place.found = module.holds(address);
    if (!place.found) {
      ++place.position;
      return false;
    }
    place.bias = module.info().dlpi_addr;
    place.path = module.info().dlpi_name;
    return true;
  });
  place.was_opened_later = place.position >= modules_at_start;
  return place;
}

bool is_own(const void* address) {
  bool own = false;
  each_module([&](const Module& module) {
    if (!module.holds(own_address())) return false;
    own = module.holds(address);
    return true;
  });
  return own;
}

void note_modules_at_start() {
  modules_at_start = place_of(nullptr).position;
  each_module([](const Module& program) {
    if (program.rendezvous() != nullptr) first_entry = program.rendezvous()->r_map;
    return true;
  });
}

bool has_glibc() { return gnu_get_libc_version != nullptr; }

// glibc's pthread_atfork is linked into its caller, and needs a symbol that musl lacks.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("hidden")]] int pthread_atfork(void (*prepare)(), void (*parent)(),
                                                            void (*child)()) noexcept {
  return has_glibc() ? __register_atfork(prepare, parent, child, nullptr) : 0;
}

StartList list_at_start() { return {first_entry, modules_at_start}; }

void* find_next(std::string_view name) {
  void* found = nullptr;
  bool is_later = false;
  std::size_t position = 0;
  each_module([&](const Module& module) {
    void* here = is_later ? module.find(name) : nullptr;
    is_later = is_later || module.holds(own_address());
    const bool is_best =
        position++ < modules_at_start || !name.starts_with("cu") ||
        std::string_view(module.info().dlpi_name).find("libcuda.so") != std::string_view::npos;
    if (found == nullptr || (here != nullptr && is_best)) found = here;
    return here != nullptr && is_best;
  });
  return found;
}

void* find_first(std::string_view name) {
  void* found = nullptr;
  find_all(name, {&found, 1});
  return found;
}

std::span<void*> find_all(std::string_view name, std::span<void*> room) {
  std::size_t count = 0;
  each_module([&](const Module& module) {
    if (void* found = module.find(name)) room[count++] = found;
    return count == room.size();
  });
  return room.first(count);
}

bool has_slot_for(const void* address, std::string_view name) {
  bool has_one = false;
  each_module([&](const Module& module) {
    if (!module.holds(address)) return false;
    module.each_slot([&](const Elf64_Rela& /*relocation*/, const Elf64_Sym& symbol) {
      has_one = has_one || module.name_of(symbol) == name;
    });
    return true;
  });
  return has_one;
}

bool redefine(const void* address, std::string_view name, void* value) {
  bool is_done = false;
  each_module([&](const Module& module) {
    if (!module.holds(address)) return false;
    auto* symbol = const_cast<Elf64_Sym*>(module.find_symbol(name));
    if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return true;
    void* page =
        at<void>(reinterpret_cast<std::uint64_t>(&symbol->st_value) & ~(host::page_size() - 1));
    const int access = PROT_READ | (module.holds(symbol, PT_LOAD, PF_X) ? PROT_EXEC : 0) |
                       (module.holds(symbol, PT_LOAD, PF_W) ? PROT_WRITE : 0);
    if (mprotect(page, host::page_size(), access | PROT_WRITE) != 0) return true;
    symbol->st_value = reinterpret_cast<std::uint64_t>(value) - module.info().dlpi_addr;
    mprotect(page, host::page_size(), access);
    return is_done = true;
  });
  return is_done;
}

void redirect_pointers(void* (*redirect)(void* value)) {
  each_module([&](const Module& module) {
    module.each_slot([&](const Elf64_Rela& relocation, const Elf64_Sym& symbol) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      auto** slot = at<void*>(module.info().dlpi_addr + relocation.r_offset);
      if ((type != host::kCallSlotRelocation && type != host::kDataSlotRelocation &&
           type != host::kPointerRelocation) ||
          ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
        return;
      void* value = redirect(*slot);
      if (value != *slot && module.holds(static_cast<const void*>(slot), PT_LOAD, PF_W))
        replace_in(module, *slot, value);
    });
    return false;
  });
}

void* find_beside(const void* address, std::string_view name) {
  void* found = nullptr;
  each_module([&](const Module& module) {
    if (!module.holds(address)) return false;
    found = module.find(name);
    return true;
  });
  return found;
}

void* find_in_image(const Elf64_Ehdr& header, std::string_view name) {
  const auto start = reinterpret_cast<std::uint64_t>(&header);
  const dl_phdr_info info{start, "", at<const Elf64_Phdr>(start + header.e_phoff), header.e_phnum};
  return Module(info).find(name);
}

void replace_pointer(void*& pointer, void* value) {
  each_module([&](const Module& module) {
    const auto* place = static_cast<const void*>(&pointer);
    if (module.holds(place, PT_LOAD, PF_W)) replace_in(module, pointer, value);
    return module.holds(place);
  });
}

void redirect_calls(std::string_view path, bool (*is_wanted)(std::string_view name),
                    void* (*redirect)(std::string_view name, void* destination)) {
  each_module([&](const Module& module) {
    if (std::string_view(module.info().dlpi_name).find(path) == std::string_view::npos)
      return false;
    const Elf64_Sym* symbols = module.symbols();
    const char* names = module.names();
    for (const Elf64_Rela& relocation : module.plt_relocations()) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (ELF64_R_TYPE(relocation.r_info) != host::kCallSlotRelocation ||
          symbol.st_shndx != SHN_UNDEF)
        continue;
      const std::string_view name = names + symbol.st_name;
      if (!is_wanted(name)) continue;
      auto** slot = at<void*>(module.info().dlpi_addr + relocation.r_offset);
      const bool is_bound = !module.holds(*slot);
      if (!path.empty() && (!is_bound || module.is_protected(static_cast<const void*>(slot))))
        continue;
      void* destination = is_bound ? *slot : find_at_start(name);
      if (place_of(destination).found) replace_in(module, *slot, redirect(name, destination));
    }
    return false;
  });
}

void clear_weak_references() {
  each_module([](const Module& module) {
    for (const Elf64_Rela& relocation : module.relocations()) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != host::kDataSlotRelocation) continue;
      const Elf64_Sym& symbol = module.symbol(ELF64_R_SYM(relocation.r_info));
      auto** slot = at<void*>(module.info().dlpi_addr + relocation.r_offset);
      if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) != STB_WEAK ||
          *slot == nullptr || !is_own(*slot) || find_next(module.name_of(symbol)) != nullptr)
        continue;
      replace_in(module, *slot, nullptr);
    }
    return false;
  });
}

}  // namespace mpiwhy::recorder
