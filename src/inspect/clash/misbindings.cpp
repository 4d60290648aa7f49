#include "inspect/clash/misbindings.h"

#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/loader/slots.h"
#include "known/allocator_family.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

// Names that linkers make, that have rules of their own, or that exist to be overridden.
constexpr WordList kReplaceableStarts =
    "MPI_ PMPI_ mpi_ pmpi_ _Znw _Zna _Zdl _Zda _ZTI _ZTS _ZGV __cxa_ __gxx_ _Unwind_ __gmon _ITM_ "
    "GOMP_ omp_ __kmpc_ xerbla cblas_xerbla __asan_ __ubsan_ __tsan_ __sanitizer_ __BLNK__";
constexpr WordList kLinkerSymbols = "_init _fini _end _edata __bss_start main";

bool is_replaceable(std::string_view name) {
  return name.empty() || is_family_symbol(name) || lists_word(kLinkerSymbols, name) ||
         any_word(kReplaceableStarts,
                  [&](std::string_view each) { return name.starts_with(each); });
}

// The module, and then those that it needs, breadth first.
std::vector<const LoadedModule*> linked_modules(const Process& process, const LinkMap& link_map,
                                                const LoadedModule& user) {
  std::vector<const LoadedModule*> modules = {&user};
  for (std::size_t next = 0; next < modules.size(); ++next) {
    for (const std::string_view name : modules[next]->image->dynamic().needed()) {
      const auto needed = link_map.find_needed(modules[next]->index, name);
      if (needed && process.modules()[*needed].image != nullptr)
        add_once(modules, &process.modules()[*needed]);
    }
  }
  return modules;
}

std::optional<Namesake> definition_in(const LoadedModule& module, const Slot& slot) {
  const auto symbol = module.image != nullptr
                          ? module.image->dynamic().find_symbol(slot.symbol, slot.version)
                          : std::nullopt;
  return symbol ? std::optional(Namesake{&module, *symbol}) : std::nullopt;
}

// It looks the next definition up by the name.
bool is_wrapper(const LoadedModule& module, std::string_view name) {
  const auto looks_up = [](std::string_view each) { return each == "dlsym" || each == "dlvsym"; };
  return module.image->dynamic().imports(looks_up) &&
         module.image->find_string(std::string(name) + '\0') == name;
}

// The library whose variable the program holds a copy of; else the module itself.
const LoadedModule* origin_of_copy(const Process& process, const LinkMap& link_map,
                                   const LoadedModule& holder, const Slot& slot) {
  if (holder.index != link_map.program()) return &holder;
  const auto is_copy = [&](const Slot& each) {
    return each.type == process.architecture().copy_relocation;
  };
  if (!any_of(holder.image->dynamic().slots([&](auto name) { return name == slot.symbol; }),
              is_copy))
    return &holder;
  const auto linked = linked_modules(process, link_map, holder);
  const auto* origin =
      find_first(linked, [&](auto* each) { return each != &holder && definition_in(*each, slot); });
  return origin != nullptr ? *origin : &holder;
}

}  // namespace

bool is_of_distribution(const LoadedModule& module) {
  return any_word("/usr/lib /usr/bin/ /lib/ /lib64/ /bin/ [",
                  [&](std::string_view each) { return module.path.starts_with(each); });
}

bool is_standard_symbol(std::string_view mangled) {
  if (!mangled.starts_with("_Z")) return false;
  mangled.remove_prefix(std::min(mangled.size(), mangled.find_first_not_of("_ZNKTVCGR")));
  return mangled.starts_with('S') || mangled.starts_with("9__gnu_cxx") ||
         mangled.starts_with("10__cxxabiv1");
}

std::vector<Misbinding> find_misbindings(Code& code, const LinkMap& link_map,
                                         const LoadedModule& user,
                                         const std::function<bool(std::string_view)>& wanted) {
  Process& process = code.process();
  if (user.image == nullptr || user.is_ours() || user.is_loader()) return {};
  const auto linked = linked_modules(process, link_map, user);
  std::map<std::string_view, Misbinding> found;
  for (const Slot& slot : user.image->dynamic().slots(
           [&](std::string_view name) { return wanted(name) && !is_replaceable(name); })) {
    if (slot.type == process.architecture().copy_relocation) continue;
    const std::uint32_t hash = gnu_hash(slot.symbol);
    std::vector<Namesake> offered;
    for (const LoadedModule* each : linked) {
      const auto definition =
          each->image->dynamic().may_define(hash) ? definition_in(*each, slot) : std::nullopt;
      if (definition &&
          (!slot.version.empty() || each->image->dynamic().offers_to_linker(slot.symbol)))
        offered.push_back(*definition);
    }
    const auto resolved = offered.empty() ? std::nullopt : resolve_slot(code, link_map, user, slot);
    if (!resolved) continue;
    const LoadedModule& holder = process.modules()[resolved->definition.module];
    const auto got = holder.image != nullptr
                         ? definition_in(*origin_of_copy(process, link_map, holder, slot), slot)
                         : std::nullopt;
    // A module that gets its own definition has what it wants.
    if (!got || got->module == &user) continue;
    const Namesake* expected = find_first(offered, [&](const Namesake& each) {
      return each.module != got->module && each.module != &holder;
    });
    if (expected == nullptr || got->module->is_ours() ||
        link_map.link(got->module->index).preload != Link::Preload::kNo)
      continue;
    const bool is_default = !expected->is_strong() && !slot.symbol.starts_with("_Z") &&
                            !is_library_of(Component::kLibc, expected->module->path);
    if (is_default) continue;
    Misbinding& entry =
        found.try_emplace(slot.symbol, Misbinding{&user, slot.symbol, {}, false, *got, *expected})
            .first->second;
    entry.is_overruled = offered.front().module != got->module;
    entry.slots.push_back(user.place(slot.address));
    entry.is_bound = entry.is_bound || resolved->bound;
  }
  std::vector<Misbinding> list;
  for (auto& [name, each] : found) {
    if (name.starts_with("_Z") || !is_wrapper(*each.got.module, name))
      list.push_back(std::move(each));
  }
  return list;
}

}  // namespace mpiwhy
