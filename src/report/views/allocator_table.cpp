#include "report/views/allocator_table.h"

#include <tuple>

#include "base/containers.h"
#include "base/text.h"
#include "known/allocator_family.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

bool agrees_with(const ModuleGroup& group, const Module& module) {
  return all_of(module.bindings, [&](const Binding& each) {
    const auto known = group.bindings.find(each.symbol);
    return known == group.bindings.end() || known->second->provider == each.provider;
  });
}

std::string provider_phrase(const Snapshot& process, const Binding& binding) {
  if (binding.heap == binding.provider) {
    return fmt::format("{}, {}", allocator_label(process, binding.provider),
                       reason_phrase(binding.reason));
  }
  return fmt::format(
      "{}, {}; {}", module_name(process, binding.provider), reason_phrase(binding.reason),
      binding.heap ? "passes on to " + module_name(process, *binding.heap) : "its heap is unknown");
}

}  // namespace

std::vector<ModuleGroup> fold_modules(const Snapshot& process) {
  std::vector<ModuleIndex> order;
  for (ModuleIndex index = 0; index < process.modules.size(); ++index) {
    if (!process.modules[index].bindings.empty()) order.push_back(index);
  }
  const auto key = [&](ModuleIndex index) {
    const Module& module = process.modules[index];
    return std::tuple(!module.is_program, module.in_other_namespace, module.deep_bound,
                      base_name(module.path));
  };
  std::sort(order.begin(), order.end(),
            [&](ModuleIndex a, ModuleIndex b) { return key(a) < key(b); });
  std::vector<ModuleGroup> groups;
  for (const ModuleIndex index : order) {
    const Module& module = process.modules[index];
    ModuleGroup* group =
        find_first(groups, [&](const ModuleGroup& each) { return agrees_with(each, module); });
    if (group == nullptr) group = &groups.emplace_back();
    group->modules.push_back(index);
    for (const Binding& binding : module.bindings)
      group->bindings.emplace(binding.symbol, &binding);
  }
  return groups;
}

std::vector<Provision> provisions_of(const Snapshot& process, const ModuleGroup& group, bool all) {
  std::vector<Provision> provisions;
  std::vector<std::vector<std::string_view>> symbols;  // of each
  std::optional<ModuleIndex> first_heap;
  for (const FamilyFunction& function : allocator_family()) {
    const auto found = group.bindings.find(std::string(function.symbol));
    if (found == group.bindings.end()) continue;
    const Binding& binding = *found->second;
    // Nobody asks who would provide libc's internal names to a module that does not use them.
    if (binding.basis == Binding::Basis::kLookup && !all &&
        (function.symbol.starts_with("__libc_") || function.symbol == "cfree")) {
      continue;
    }
    if (provisions.empty()) first_heap = binding.heap;
    const std::string provider = provider_phrase(process, binding);
    Provision* provision =
        find_first(provisions, [&](const Provision& each) { return each.provider == provider; });
    if (provision == nullptr) {
      provision = &provisions.emplace_back(Provision{provider, {}, {}, binding.heap != first_heap});
      symbols.emplace_back();
    }
    symbols[provision - provisions.data()].push_back(function.symbol);
    add_once(provision->functions, function.name());
  }
  for (std::size_t i = 0; i < provisions.size(); ++i) {
    const auto is_provided = [&](const Binding& each) { return contains(symbols[i], each.symbol); };
    for (const ModuleIndex index : group.modules) {
      if (any_of(process.modules[index].bindings, is_provided))
        provisions[i].users.push_back(index);
    }
  }
  return provisions;
}

std::string module_list(const Snapshot& process, const std::vector<ModuleIndex>& modules,
                        std::size_t most) {
  // module_name() searches all modules, so it is skipped for those that are only counted.
  std::vector<std::string> names(modules.size());
  for (std::size_t i = 0; i < std::min(modules.size(), most); ++i)
    names[i] = module_name(process, modules[i]);
  return list_in_words(names, most);
}

}  // namespace mpiwhy
