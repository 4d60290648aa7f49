#include "inspect/allocator/family_index.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

ModuleFamily read_family(const LoadedModule& module) {
  ModuleFamily family;
  struct FamilySlots : std::vector<Slot> {};
  family.slots = module.image->facts<FamilySlots>(
      [&] { return FamilySlots{module.image->dynamic().slots(is_family_symbol)}; });

  // The loader has a private malloc too, but uses it only until the libraries are relocated.
  const std::vector<Symbol> hidden =
      module.is_loader() ? std::vector<Symbol>()
                         : SymbolTable::of(module.image->file()).local_functions(is_family_symbol);
  const bool is_static = module.image->dynamic().needed().empty() && !module.is_loader() &&
                         module.image->dynamic().soname().empty();
  for (const FamilyFunction& function : allocator_family()) {
    const auto* local =
        find_first(hidden, [&](const Symbol& each) { return each.name == function.symbol; });
    if (const auto address = module.exported(function.symbol)) {
      family.entries.push_back({&function, *address, true});
    } else if (local != nullptr) {
      family.entries.push_back({&function, module.place(local->address), false});
    } else if (const auto own = is_static ? module.defined(function.symbol) : std::nullopt) {
      family.entries.push_back({&function, *own, false});
    }
  }
  family.known = recognize_allocator(module, family.entry("malloc") != nullptr);
  if (family.known == nullptr && family.entry("malloc") != nullptr)
    family.known = recognize_stripped_allocator(module);
  return family;
}

ModuleFamily family_of(const LoadedModule& module) {
  if (module.image == nullptr) return {};
  struct FirstReading {
    ModuleFamily family;
    std::uint64_t bias;
  };
  auto [family, bias] = module.image->facts<FirstReading>([&] {
    return FirstReading{read_family(module), module.bias};
  });
  for (FamilyEntry& entry : family.entries)
    entry.address = module.place(entry.address.value() - bias);
  return family;
}

}  // namespace

const FamilyEntry* ModuleFamily::entry(std::string_view symbol) const {
  return find_first(entries,
                    [&](const FamilyEntry& each) { return each.function->symbol == symbol; });
}

const FamilyEntry* ModuleFamily::entry_at(Address address) const {
  return find_first(entries, [&](const FamilyEntry& each) { return each.address == address; });
}

FamilyIndex::FamilyIndex(const std::vector<LoadedModule>& modules) {
  modules_.reserve(modules.size());
  for (const LoadedModule& module : modules) modules_.push_back(family_of(module));
}

const Slot* FamilyIndex::slot_at(const LoadedModule& module, Address word) const {
  return find_first(of(module.index).slots,
                    [&](const Slot& each) { return module.place(each.address) == word; });
}

const KnownAllocator* FamilyIndex::allocator_in(const LoadedModule& module) const {
  const KnownAllocator* known = of(module.index).known;
  return known != nullptr ? known : recognize_stripped_allocator(module);
}

}  // namespace mpiwhy
