#include "inspect/loader/link_map.h"

#include <set>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr int kMaxNamespaces = 64;
constexpr std::uint32_t kMaxModules = 65536;
constexpr std::uint64_t kMaxScopes = 256;
constexpr std::uint64_t kMaxLinkMapSize = 2048;

// The public parts of <link.h>'s r_debug and link_map.
struct Rendezvous {
  std::int32_t version;
  Address first_entry;
};
constexpr std::uint64_t kNextNamespaceOffset = 40;  // r_next, from version 2
struct Entry {
  std::uint64_t bias;
  Address name, dynamic, next;
};

// glibc's r_scope_elem.
struct Scope {
  Address entries;
  std::uint32_t count;
};

// link_map::l_scope is private and moves between releases, but it has always come right after
// `l_scope_mem[4]` and `l_scope_max`. In the program's entry it points at the first, and the
// second is 4.
std::optional<std::uint64_t> find_scope_offset(Memory& memory, Address program) {
  constexpr std::uint64_t kRoom = 4;
  for (std::uint64_t offset = sizeof(Entry); offset < kMaxLinkMapSize; offset += kWordSize) {
    const Address field = program + offset;
    if (memory.pointer(field) == field - (kRoom + 1) * kWordSize &&
        memory.word(field - kWordSize) == kRoom) {
      return offset;
    }
  }
  return std::nullopt;
}

}  // namespace

LinkMap::LinkMap(Process& process, const std::optional<std::string>& preload_variable)
    : process_(process), links_(process.modules().size()) {
  const LoadedModule* started = process.module_at(process.auxiliary(AT_PHDR).value_or(Address()));
  if (started != nullptr) program_ = started->index;
  std::optional<Address> rendezvous = find_rendezvous();
  for (int i = 0; i < kMaxNamespaces && rendezvous; ++i) {
    const auto head = process.memory().read<Rendezvous>(*rendezvous);
    if (!head) break;
    read_namespace(head->first_entry, i == 0);
    if (head->version < 2) break;
    rendezvous = process.memory().pointer(*rendezvous + kNextNamespaceOffset);
  }
  if (!load_order_.empty()) program_ = load_order_.front();  // `ld.so program` starts ld.so.
  read_scopes();
  mark_preloads(preload_variable);
  const auto is_loader = [](const LoadedModule& each) { return each.is_loader(); };
  known_ = !scopes_.empty() || find_first(process.modules(), is_loader) == nullptr;
}

std::optional<Address> LinkMap::find_rendezvous() {
  const LoadedModule* program = program_ ? &process_.modules()[*program_] : nullptr;
  const Elf64_Phdr* dynamic =
      program != nullptr && program->head ? program->head->segment(PT_DYNAMIC) : nullptr;
  for (std::uint64_t at = 0; dynamic != nullptr && at < dynamic->p_memsz; at += sizeof(Elf64_Dyn)) {
    const auto entry = process_.memory().read<Elf64_Dyn>(program->place(dynamic->p_vaddr + at));
    if (!entry || entry->d_tag == DT_NULL) break;
    if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr != 0) return Address(entry->d_un.d_ptr);
  }
  const auto* loader =
      find_first(process_.modules(), [](const LoadedModule& each) { return each.is_loader(); });
  return loader != nullptr ? loader->exported("_r_debug") : std::nullopt;
}

void LinkMap::read_namespace(Address first_entry, bool is_base) {
  std::set<Address> seen;
  Address at = first_entry;
  while (!at.is_null() && seen.size() < kMaxModules && seen.insert(at).second) {
    const auto entry = process_.memory().read<Entry>(at);
    if (!entry) return;
    // The loader is in every namespace, but there is one copy of it.
    const LoadedModule* module = process_.module_at(entry->dynamic);
    if (module != nullptr && (is_base || !module->is_loader())) {
      entries_[at.value()] = module->index;
      links_[module->index].name = process_.memory().string(entry->name).value_or("");
      links_[module->index].in_other_namespace = !is_base;
      if (is_base) load_order_.push_back(module->index);
    }
    at = entry->next;
  }
  if (!is_base || !at.is_null() || load_order_.empty()) return;
  // Before glibc 2.35 only the base namespace is listed, so a second copy of a listed library
  // shows that the unlisted ones are in another.
  const auto& modules = process_.modules();
  const auto is_second_copy = [&](const LoadedModule& each) {
    const auto same_file = [&](ModuleIndex listed) { return modules[listed].path == each.path; };
    return !contains(load_order_, each.index) && find_first(load_order_, same_file) != nullptr;
  };
  if (find_first(modules, is_second_copy) == nullptr) return;
  for (const LoadedModule& each : modules) {
    links_[each.index].in_other_namespace = !contains(load_order_, each.index);
  }
}

void LinkMap::read_scopes() {
  Memory& memory = process_.memory();
  const auto* program =
      find_first(entries_, [&](const auto& each) { return each.second == program_; });
  const auto offset =
      program != nullptr ? find_scope_offset(memory, Address(program->first)) : std::nullopt;
  if (!offset) return;
  for (const auto& [entry, module] : entries_) {
    links_[module].scopes =
        read_scope_list(memory.pointer(Address(entry + *offset)).value_or(Address()));
  }
  const std::vector<Address> global = links_[*program_].scopes;
  if (global.empty()) return;
  // The program comes first in its own scope. If it does not, no order in these records is true.
  const auto& searched = scopes_.at(global.back());
  if (searched.empty() || searched.front() != program_) {
    for (Link& link : links_) link.scopes.clear();
    scopes_.clear();
    return;
  }
  for (const LoadedModule& module : process_.modules()) {
    Link& link = links_[module.index];
    if (module.is_loader()) link.scopes = global;  // It is relocated in the program's scope.
    if (link.in_other_namespace || module.path.starts_with('[')) continue;
    // -Bsymbolic also puts a scope ahead of the global one, but that holds just the module itself.
    const auto first = std::find(link.scopes.begin(), link.scopes.end(), global.front());
    link.deep_bound = std::any_of(link.scopes.begin(), first,
                                  [&](Address scope) { return scopes_.at(scope).size() > 1; });
  }
}

std::vector<Address> LinkMap::read_scope_list(Address list) {
  Memory& memory = process_.memory();
  std::vector<Address> found;
  for (std::uint64_t i = 0; i < kMaxScopes; ++i) {
    const auto address = memory.pointer(list + i * kWordSize);
    if (address && address->is_null()) return found;
    const auto scope = address ? memory.read<Scope>(*address) : std::nullopt;
    if (!scope || scope->count > kMaxModules) break;
    found.push_back(*address);
    const auto [members, is_new] = scopes_.try_emplace(*address);
    members->second.reserve(scope->count);
    for (std::uint64_t k = 0; is_new && k < scope->count; ++k) {
      const auto entry = entries_.find(memory.word(scope->entries + k * kWordSize).value_or(0));
      members->second.push_back(entry == entries_.end() ? std::nullopt
                                                        : std::optional(entry->second));
    }
  }
  return {};
}

void LinkMap::mark_preloads(const std::optional<std::string>& preload_variable) {
  const std::string variable = preload_variable.value_or("");
  const auto named = split(variable, ": ");
  for (const LoadedModule& module : process_.modules()) {
    Link& link = links_[module.index];
    // Base names, because LD_PRELOAD may hold a bare name, a link or $LIB.
    const auto is_this = [&](std::string_view each) {
      return base_name(each) == base_name(link.name.empty() ? module.path : link.name);
    };
    if (!link.in_other_namespace && find_first(named, is_this) != nullptr) {
      link.preload = Link::Preload::kByVariable;
    }
  }
  // Whatever else was loaded before the first library that the program needs was preloaded too.
  const Image* program = program_ ? process_.modules()[*program_].image : nullptr;
  if (program == nullptr) return;
  std::vector<ModuleIndex> needed;
  for (const std::string_view name : program->dynamic().needed()) {
    if (const auto module = find_needed(*program_, name)) needed.push_back(*module);
  }
  if (needed.empty() || needed.size() != program->dynamic().needed().size()) return;
  for (const ModuleIndex module : load_order_) {
    if (module == program_ || links_[module].preload != Link::Preload::kNo) continue;
    if (contains(needed, module)) break;
    links_[module].preload = Link::Preload::kByOtherMeans;
  }
}

std::optional<Definition> LinkMap::look_up(ModuleIndex from, std::string_view name,
                                           std::string_view version) const {
  const Link& link = links_.at(from);
  for (const Address scope : link.scopes) {
    const auto [known, is_new] = searches_.try_emplace(
        {scope, link.in_other_namespace, std::string(name), std::string(version)});
    if (is_new) known->second = search(scope, link.in_other_namespace, name, version);
    if (known->second.found || known->second.is_blocked) return known->second.found;
  }
  return std::nullopt;
}

LinkMap::Search LinkMap::search(Address scope, bool is_other_namespace, std::string_view name,
                                std::string_view version) const {
  const std::uint32_t hash = gnu_hash(name);
  for (const auto& member : scopes_.at(scope)) {
    const LoadedModule* module = member ? &process_.modules()[*member] : nullptr;
    // Another namespace's entry for the loader is only a stand-in.
    if (module == nullptr && is_other_namespace) continue;
    if (module == nullptr || module->image == nullptr) return {std::nullopt, true};
    if (!module->image->dynamic().may_define(hash)) continue;
    if (const auto address = module->exported(name, version))
      return {Definition{*member, *address}};
  }
  return {};
}

std::optional<ModuleIndex> LinkMap::find_needed(ModuleIndex from, std::string_view name) const {
  const auto* module = find_first(process_.modules(), [&](const LoadedModule& each) {
    const Link& link = links_[each.index];
    return link.in_other_namespace == links_.at(from).in_other_namespace &&
           (each.soname() == name || base_name(link.name) == base_name(name));
  });
  return module != nullptr ? std::optional(module->index) : std::nullopt;
}

}  // namespace mpiwhy
