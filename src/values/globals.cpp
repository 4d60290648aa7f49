#include "values/globals.h"

#include <unordered_map>

#include "base/containers.h"
#include "values/location.h"

namespace mpiwhy {
namespace {

constexpr int kMaxNamespaceDepth = 32;

using EntryVisitor = std::function<bool(Dwarf_Die&)>;  // false ends the walk

bool is_class_tag(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

// Visits what is declared outside functions.
bool walk_entries(Dwarf_Die& parent, bool enters_types, int depth, const EntryVisitor& visit) {
  Dwarf_Die child;
  if (depth > kMaxNamespaceDepth || dwarf_child(&parent, &child) != 0) return true;
  do {
    if (!visit(child)) return false;
    const int tag = dwarf_tag(&child);
    const bool is_entered = tag == DW_TAG_namespace || tag == DW_TAG_module ||
                            tag == DW_TAG_common_block ||
                            (enters_types && (is_class_tag(tag) || tag == DW_TAG_enumeration_type));
    if (is_entered && !walk_entries(child, enters_types, depth + 1, visit)) return false;
  } while (dwarf_siblingof(&child, &child) == 0);
  return true;
}

void walk_module(const LoadedModule& module, const EntryVisitor& visit) {
  Dwarf_CU* each = nullptr;
  Dwarf_Die unit;
  while (dwarf_get_units(debug_information(module), each, &each, nullptr, nullptr, &unit,
                         nullptr) == 0) {
    Dwarf_Die full = split_unit_of(unit);
    if (!walk_entries(full, false, 0, visit)) return;
  }
}

bool is_named(Dwarf_Die& die, std::string_view name) {
  const char* own = text_attribute(die, DW_AT_name);
  return own != nullptr && own == name;
}

bool has_storage(Dwarf_Die& die) { return dwarf_hasattr(&die, DW_AT_location) != 0; }

const std::vector<VariableSymbol>& variable_symbols(const LoadedModule& module) {
  return module.image->facts<std::vector<VariableSymbol>>(
      [&] { return module.image->full_symbols().variables(); });
}

// As it is in C, in a Fortran module, mangled, or with a suffix of the compiler's.
bool may_be_symbol_of(std::string_view symbol, std::string_view name) {
  symbol = symbol.substr(0, symbol.find('.'));
  if (symbol.starts_with("_ZT") || symbol.starts_with("_ZG")) return false;  // vtables and guards
  if (symbol.starts_with("_Z")) {
    // The name is last, but for a tag of its ABI and the end of its namespaces.
    const std::string mangled = fmt::format("{}{}", name.size(), name);
    const std::size_t at = symbol.rfind(mangled);
    const std::string_view rest =
        at != std::string_view::npos ? symbol.substr(at + mangled.size()) : "?";
    return rest.empty() || rest == "E" || rest.starts_with('B');
  }
  return symbol == name || (symbol.starts_with('_') && symbol.ends_with(name));
}

// GCC gives a thread-local variable no location on AArch64. Its symbol has its offset.
const VariableSymbol* thread_local_symbol(Dwarf_Die& die, const LoadedModule& module) {
  if (has_storage(die) || dwarf_hasattr(&die, DW_AT_declaration) != 0 ||
      module.head->segment(PT_TLS) == nullptr)
    return nullptr;
  const char* name = text_attribute(die, DW_AT_linkage_name);
  if (name == nullptr) name = text_attribute(die, DW_AT_name);
  const auto& symbols = variable_symbols(module);
  const auto is_it = [&](const VariableSymbol& each) {
    return name != nullptr && each.is_thread_local && each.name == name;
  };
  if (std::count_if(symbols.begin(), symbols.end(), is_it) != 1) return nullptr;
  const auto is_function = [](Dwarf_Die each) { return dwarf_tag(&each) == DW_TAG_subprogram; };
  return any_of(parents_of(die), is_function) ? nullptr : find_first(symbols, is_it);
}

Place place_of_thread_local(const VariableSymbol& symbol, const Activation& call) {
  if (!call.stack->thread.thread_pointer) call.stack->lacked_register = true;
  const auto block = call.stack->tls_block(*call.module);
  return block ? Place::at(*block + symbol.address)
               : Place::unknown("it is thread-local, and this thread's copy was not found");
}

// For a declaration whose type is complete, this spares the search for its definition.
std::optional<Place> place_of_symbol(std::string_view name, const Activation& call) {
  const VariableSymbol* own =
      find_first(variable_symbols(*call.module),
                 [&](const VariableSymbol& each) { return each.is_global && each.name == name; });
  if (own != nullptr && own->is_thread_local) return std::nullopt;
  if (own != nullptr) return Place::at(call.static_address(own->address));
  for (const LoadedModule& module : call.process().modules()) {
    const auto symbol =
        module.image != nullptr ? module.image->dynamic().find_symbol(name) : std::nullopt;
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT) continue;
    Activation there = call;
    there.module = &module;
    return Place::at(there.static_address(symbol->st_value));
  }
  return std::nullopt;
}

bool has_unknown_length(const Value& value) {
  return any_of(value.dimensions(), [](const Dimension& each) { return !each.count; });
}

Value value_of_declaration(Dwarf_Die& die, const Activation& call) {
  const char* symbol = symbol_attribute(die);
  std::optional<Value> declared;
  if (const auto place = symbol != nullptr ? place_of_symbol(symbol, call) : std::nullopt)
    declared.emplace(Type::of(die), *place, call);
  if (declared && !has_unknown_length(*declared)) return *declared;
  if (const char* name = text_attribute(die, DW_AT_name)) {
    for (Dwarf_Die each : globals_in_module(name, call)) {
      if (dwarf_hasattr_integrate(&each, DW_AT_external) != 0 &&
          qualifier_of(each) == qualifier_of(die))
        return Value::of_variable(each, call);
    }
  }
  if (!declared) throw Error("{}", kOptimizedOut);
  return *declared;
}

struct FoundDefinition {
  std::optional<Dwarf_Die> die;
};

template <typename Test>
std::optional<Dwarf_Die> find_definition(Dwarf_Die declaration, const LoadedModule& module,
                                         Test has_tag) {
  auto& known = module.image->facts<std::map<void*, FoundDefinition>>();
  const auto [entry, is_new] = known.try_emplace(declaration.addr);
  std::optional<Dwarf_Die>& found = entry->second.die;
  const char* name = text_attribute(declaration, DW_AT_name);
  if (!is_new || name == nullptr) return found;
  const std::string qualifier = qualifier_of(declaration);
  if (qualifier.starts_with("std::")) return found;  // Only its library's debug file has that.
  walk_module(module, [&](Dwarf_Die& each) {
    if (has_tag(dwarf_tag(&each)) && is_named(each, name) &&
        dwarf_hasattr(&each, DW_AT_declaration) == 0 && qualifier_of(each) == qualifier)
      found = each;
    return !found;
  });
  return found;
}

}  // namespace

std::vector<Dwarf_Die> globals_in_unit(Dwarf_Die unit, std::string_view name,
                                       const Activation& call) {
  using UnitNames = std::unordered_map<std::string_view, std::vector<Dwarf_Die>>;
  const auto [entry, is_new] =
      call.module->image->facts<std::map<void*, UnitNames>>().try_emplace(unit.addr);
  UnitNames& names = entry->second;
  const auto add = [&](Dwarf_Die& each) {
    const int tag = dwarf_tag(&each);
    const bool is_static_member =
        tag == DW_TAG_member && dwarf_hasattr(&each, DW_AT_declaration) != 0;
    if (tag != DW_TAG_variable && tag != DW_TAG_enumerator && !is_static_member) return true;
    if (const char* own = text_attribute(each, DW_AT_name))
      names[own].insert(has_storage(each) ? names[own].begin() : names[own].end(), each);
    return true;
  };
  if (is_new) walk_entries(unit, true, 0, add);
  const auto found = names.find(name);
  return found != names.end() ? found->second : std::vector<Dwarf_Die>();
}

const std::vector<Dwarf_Die>& globals_in_module(std::string_view name, const Activation& call) {
  using ModuleNames = std::map<std::string, std::vector<Dwarf_Die>>;
  const auto [entry, is_new] =
      call.module->image->facts<ModuleNames>().try_emplace(std::string(name));
  std::vector<Dwarf_Die>& found = entry->second;
  if (!is_new) return found;
  const auto& symbols = variable_symbols(*call.module);
  const auto most =
      static_cast<std::size_t>(std::count_if(symbols.begin(), symbols.end(), [&](const auto& each) {
        return may_be_symbol_of(each.name, name);
      }));
  if (most == 0) return found;
  walk_module(*call.module, [&](Dwarf_Die& each) {
    if (dwarf_tag(&each) == DW_TAG_variable && is_named(each, name) &&
        (has_storage(each) || thread_local_symbol(each, *call.module) != nullptr))
      found.push_back(each);
    return most > 1 || found.empty();
  });
  return found;
}

Value value_of_global(Dwarf_Die die, Activation call) {
  call.is_fortran = is_fortran_unit(die);
  if (dwarf_tag(&die) == DW_TAG_enumerator)
    return {Type::from(parents_of(die).front()), place_of_variable(die, call), call};
  if (const VariableSymbol* symbol = thread_local_symbol(die, *call.module))
    return {Type::of(die), place_of_thread_local(*symbol, call), call};
  const bool is_declaration = !has_storage(die) && dwarf_hasattr(&die, DW_AT_declaration) != 0 &&
                              dwarf_hasattr(&die, DW_AT_const_value) == 0;
  return is_declaration ? value_of_declaration(die, call) : Value::of_variable(die, call);
}

std::vector<const LoadedModule*> described_modules(const Activation& call) {
  std::vector<const LoadedModule*> modules = {call.module};
  for (const LoadedModule& each : call.process().modules()) {
    if (&each != call.module && !each.is_ours() && debug_information(each) != nullptr)
      modules.push_back(&each);
  }
  return modules;
}

std::optional<Value> with_class_definition(const Value& declared) {
  for (const LoadedModule* module : described_modules(declared.call())) {
    const auto definition = find_definition(*declared.type().die, *module, is_class_tag);
    if (!definition) continue;
    Activation there = declared.call();
    if (module != there.module) there = {there.stack, there.depth, module};
    return Value(Type::from(*definition), declared.place(), there);
  }
  return std::nullopt;
}

std::optional<Dwarf_Die> find_fortran_module(Dwarf_Die declaration, const Activation& call) {
  if (dwarf_hasattr(&declaration, DW_AT_declaration) == 0) return declaration;
  return find_definition(declaration, *call.module, [](int tag) { return tag == DW_TAG_module; });
}

}  // namespace mpiwhy
