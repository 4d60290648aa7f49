#include "inspect/allocator/providers.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

using Basis = Binding::Basis;
using Reason = Binding::Reason;

constexpr std::array<std::string_view, 4> kLoaderFunctions = {"malloc", "calloc", "realloc",
                                                              "free"};

std::vector<const FamilyFunction*> functions_named_by(const LoadedModule& module,
                                                      const ModuleFamily& family) {
  const auto list = [&] {
    std::vector<const FamilyFunction*> named;
    for (const FamilyFunction& function : allocator_family()) {
      const auto is_for_it = [&](const Slot& each) { return each.symbol == function.symbol; };
      if (find_first(family.slots, is_for_it) != nullptr ||
          family.entry(function.symbol) != nullptr || module.is_loader())
        named.push_back(&function);
    }
    return named;
  };
  return module.image != nullptr ? module.image->facts<std::vector<const FamilyFunction*>>(list)
                                 : list();
}

}  // namespace

std::vector<Binding> Providers::bindings_of(const LoadedModule& module) {
  std::vector<Binding> bindings;
  for (const FamilyFunction* function : functions_named_by(module, index_.of(module.index))) {
    if (auto binding = used_binding(module, *function)) bindings.push_back(std::move(*binding));
  }
  return bindings;
}

std::vector<std::string> Providers::replacements_in(const LoadedModule& module) const {
  const ModuleFamily& family = index_.of(module.index);
  std::vector<std::string> symbols;
  if (family.entry("malloc") == nullptr ||
      (family.known != nullptr && family.known->name == "glibc"))
    return symbols;
  for (const FamilyEntry& entry : family.entries) {
    if (entry.exported) symbols.emplace_back(entry.function->symbol);
  }
  return symbols;
}

Viewpoint Providers::viewpoint_of(const LoadedModule& module) {
  Viewpoint viewpoint{module.index, {}};
  if (module.image == nullptr) return viewpoint;
  for (const FamilyFunction& function : allocator_family()) {
    if (auto binding = used_binding(module, function)) {
      viewpoint.bindings.push_back(std::move(*binding));
    } else if (const auto definition = link_map_.look_up(module.index, function.symbol)) {
      viewpoint.bindings.push_back(bind(module, function, *definition, Basis::kLookup));
    }
  }
  return viewpoint;
}

std::optional<Binding> Providers::used_binding(const LoadedModule& user,
                                               const FamilyFunction& function) {
  const ModuleFamily& family = index_.of(user.index);
  std::optional<ResolvedSlot> best;
  for (const Slot& slot : family.slots) {
    if (slot.symbol != function.symbol || (best && best->bound)) continue;
    if (const auto resolved = forwarding_.resolve(user, slot)) best = resolved;
  }
  if (best)
    return bind(user, function, best->definition, best->bound ? Basis::kRead : Basis::kUnbound);
  // Since glibc 2.32 the loader has no slots. It looks these up once, in the program's scope, and
  // keeps them in pointers that have no symbol.
  if (user.is_loader() && family.slots.empty()) {
    if (!contains(kLoaderFunctions, function.symbol)) return std::nullopt;
    const auto definition = link_map_.look_up(user.index, function.symbol);
    if (!definition) return std::nullopt;
    return bind(user, function, *definition, Basis::kRead);
  }

  // A library that merely exports a function may never call it, and nobody need bind to it.
  const FamilyEntry* own = family.entry(function.symbol);
  if (own == nullptr) return std::nullopt;
  const bool is_alias = !own->exported && family.entry_at(own->address)->exported;
  const bool calls_own =
      !own->exported || user.index == link_map_.program() || user.image->dynamic().is_symbolic();
  if (is_alias || !calls_own) return std::nullopt;
  Binding binding = bind(user, function, {user.index, own->address}, Basis::kRead);
  binding.reason = Reason::kLinkedIn;
  return binding;
}

Binding Providers::bind(const LoadedModule& user, const FamilyFunction& function,
                        Definition definition, Basis basis) {
  return {std::string(function.symbol), definition.module,
          forwarding_.heap_of(definition, function), reason_for(user, function, definition), basis};
}

Reason Providers::reason_for(const LoadedModule& user, const FamilyFunction& function,
                             Definition definition) const {
  const LoadedModule& provider = code_.process().modules()[definition.module];
  if (provider.image != nullptr &&
      index_.of(provider.index).entry_at(definition.address) == nullptr) {
    return Reason::kPatched;
  }
  const Link& link = link_map_.link(user.index);
  if (link.in_other_namespace) return Reason::kNamespace;
  if (provider.index == link_map_.program()) return Reason::kLinkedIn;
  if (link.deep_bound && link_map_.program()) {
    const auto usual = link_map_.look_up(*link_map_.program(), function.symbol);
    if (!usual || usual->module != provider.index) return Reason::kDeepBind;
  }
  switch (link_map_.link(provider.index).preload) {
    case Link::Preload::kByVariable: return Reason::kPreload;
    case Link::Preload::kByOtherMeans: return Reason::kSystemPreload;
    case Link::Preload::kNo: break;
  }
  return Reason::kLinkOrder;
}

}  // namespace mpiwhy
