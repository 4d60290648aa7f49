#include "values/scope.h"

#include "base/containers.h"
#include "base/text.h"
#include "values/globals.h"
#include "values/location.h"

namespace mpiwhy {
namespace {

constexpr int kMaxImportDepth = 8;

bool is_static_variable(Dwarf_Die& variable) {
  Dwarf_Attribute location;
  const Dwarf_Op* operation = only_operation(dwarf_attr(&variable, DW_AT_location, &location));
  return operation != nullptr &&
         contains(std::array{DW_OP_addr, DW_OP_addrx, DW_OP_GNU_addr_index}, operation->atom);
}

void add_locals(Dwarf_Die& block, std::vector<LocalName>& locals, bool is_common = false) {
  for (Dwarf_Die& child : children_of(block)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_common_block && !is_common) add_locals(child, locals, true);
    const char* name = text_attribute(child, DW_AT_name);
    if ((tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) || name == nullptr ||
        any_of(locals, [&](const LocalName& each) { return each.name == name; }))
      continue;
    LocalName& local = locals.emplace_back(LocalName{name, child, tag == DW_TAG_formal_parameter});
    local.is_artificial = dwarf_hasattr_integrate(&child, DW_AT_artificial) != 0;
    local.is_static = is_static_variable(child);
    dwarf_decl_line(&child, &local.line);
  }
}

// Without optimization, every variable has one place, and that is in memory.
bool has_optimized_place(LocalName local) {
  Dwarf_Attribute location;
  Dwarf_Block single;
  if (dwarf_attr(&local.die, DW_AT_location, &location) == nullptr)
    return local.is_parameter && !local.is_artificial;
  return dwarf_formblock(&location, &single) != 0 ||
         (single.length != 0 && *single.data >= DW_OP_reg0 && *single.data <= DW_OP_reg31);
}

ScopeShape shape_of(std::vector<Dwarf_Die> blocks, const SourcePlace& place) {
  ScopeShape shape{place};
  Dwarf_Die function = blocks.back();
  dwarf_decl_line(&function, &shape.first_line);
  for (Dwarf_Die& block : blocks) {
    // An optimized copy may leave out a variable, which still hides those of its name further out.
    shape.blocks.push_back(block);
    if (const auto origin = referenced_by(block, DW_AT_abstract_origin))
      shape.blocks.push_back(*origin);
  }
  for (Dwarf_Die& block : shape.blocks) add_locals(block, shape.locals);
  shape.is_optimized = any_of(shape.locals, has_optimized_place);
  shape.outer = parents_of(declaration_of(function));
  shape.qualifier = qualifier_of(function);
  return shape;
}

std::vector<ScopeShape> shapes_at(const Activation& call) {
  const std::vector<SourcePlace>& places = call.module->image->source_lines(false)->at(call.site());
  std::vector<Dwarf_Die> nest = blocks_at(*call.function, call.site());
  std::vector<ScopeShape> shapes;
  std::vector<Dwarf_Die> blocks;
  for (; !nest.empty() && shapes.size() < places.size(); nest.pop_back()) {
    blocks.push_back(nest.back());
    if (dwarf_tag(&nest.back()) != DW_TAG_lexical_block)
      shapes.push_back(shape_of(std::exchange(blocks, {}), places[shapes.size()]));
  }
  return shapes;
}

// A Fortran module's or procedure's own names, and those that its USE statements bring in.
std::optional<Dwarf_Die> find_used(Dwarf_Die scope, std::string_view name, const Activation& call,
                                   std::vector<void*>& seen, int depth = 0) {
  if (depth > kMaxImportDepth || contains(seen, scope.addr)) return std::nullopt;
  seen.push_back(scope.addr);
  const bool is_module = dwarf_tag(&scope) == DW_TAG_module;
  for (Dwarf_Die& child : children_of(scope)) {
    const int tag = dwarf_tag(&child);
    const char* own = text_attribute(child, DW_AT_name);
    auto imported = referenced_by(child, DW_AT_import);
    if (own == nullptr && imported) own = text_attribute(*imported, DW_AT_name);
    const bool is_it = own != nullptr && own == name;
    if (is_it && is_module && (tag == DW_TAG_variable || tag == DW_TAG_constant)) return child;
    if (is_it && imported && dwarf_tag(&*imported) == DW_TAG_variable) return imported;
    if (tag != DW_TAG_imported_module || !imported || dwarf_tag(&*imported) != DW_TAG_module)
      continue;
    const auto module = find_fortran_module(*imported, call);
    if (auto found = find_used(module.value_or(*imported), name, call, seen, depth + 1))
      return found;
  }
  return std::nullopt;
}

// Without optimization, a variable's place is given for all of the function, though the prologue
// has yet to make the frame.
bool is_in_prologue(const Activation& call, Dwarf_Die variable) {
  Dwarf_Attribute location;
  Dwarf_Block whole;
  if (!call.frame().interrupted || dwarf_attr(&variable, DW_AT_location, &location) == nullptr ||
      dwarf_formblock(&location, &whole) != 0 || whole.length == 0 || *whole.data != DW_OP_fbreg)
    return false;
  Dwarf_Die function = *call.function;
  Dwarf_Addr* ends = nullptr;
  const int count = dwarf_entry_breakpoints(&function, &ends);
  const bool is_before =
      count > 0 && call.site() < *ends && dwarf_hasattr(&function, DW_AT_low_pc) != 0;
  std::free(ends);
  return is_before;
}

std::pair<std::string_view, std::string_view> qualifier_and_name(std::string_view name) {
  const std::size_t start = name.rfind(':') + 1;
  return {name.substr(0, start), name.substr(start)};
}

bool ends_with_qualifier(const std::string& whole, std::string_view end) {
  return ("::" + whole)
      .ends_with(end.starts_with("::") ? std::string(end) : "::" + std::string(end));
}

}  // namespace

std::vector<Scope> Scope::at(const Activation& call) {
  auto& known = call.module->image->facts<std::map<std::uint64_t, std::vector<ScopeShape>>>();
  const auto [entry, is_new] = known.try_emplace(call.site());
  if (is_new) entry->second = shapes_at(call);
  std::vector<Scope> scopes;
  for (const ScopeShape& shape : entry->second) scopes.push_back({call, shape});
  return scopes;
}

Value Scope::look_up(std::string_view name, Reach reach) const {
  const auto is_it = [&](const LocalName& each) { return each.name == name; };
  if (const LocalName* local = find_first(shape_->locals, is_it)) return value_of_local(*local);
  if (auto member = find_in_object(name)) return *member;
  if (auto hosted = find_in_hosts(name)) return *hosted;
  const bool sees_unit = !call_.is_fortran || name.find(':') != std::string_view::npos;
  if (const auto global = sees_unit ? find_in_unit(name) : std::nullopt)
    return value_of_global(*global, call_);
  if (auto found = reach != Reach::kScope ? find_global(name, reach, call_) : std::nullopt)
    return *found;
  throw NotInScope(name);
}

Value Scope::value_of_local(const LocalName& local) const {
  Dwarf_Die die = local.die;
  if (dwarf_hasattr(&die, DW_AT_declaration) != 0) return value_of_global(die, call_);
  if (Type::of(die).kind == Type::Kind::kVoid) throw Error("{}", kOptimizedOut);
  if (is_in_prologue(call_, die)) throw Error("its function has only just been entered");
  const Place place = place_of_variable(die, call_);
  if (call_.is_fortran && local.is_parameter && place.address() == Address())
    throw Error("it is an argument that is not present");
  return {Type::of(die), place, call_};
}

// GCC calls a lambda's object __closure, and puts two underscores before what it captures.
std::optional<Value> Scope::find_in_object(std::string_view name) const {
  const LocalName* self = find_first(shape_->locals, [](const LocalName& each) {
    return each.is_artificial && (each.name == "this" || each.name == "__closure");
  });
  if (self == nullptr || call_.is_fortran) return std::nullopt;
  Dwarf_Die die = self->die;
  Place place;
  try {
    place = value_of_local(*self).pointee().place();
  } catch (const Error& error) {
    place = Place::unknown(error.what());
  }
  const Value object(Type::of(die).target(), place, call_);
  if (auto member = object.find_member(name)) return member;
  if (!object.type().name().empty() && !object.type().name().starts_with('<')) return std::nullopt;
  if (auto captured = object.find_member(fmt::format("__{}", name))) return captured;
  for (const std::string_view each : {"__this", "this"}) {
    if (const auto outer = object.find_member(each)) return outer->pointee().find_member(name);
  }
  return std::nullopt;
}

std::optional<Value> Scope::find_in_hosts(std::string_view name) const {
  std::vector<void*> seen;
  for (const Dwarf_Die& block : shape_->blocks) {
    if (const auto used = find_used(block, name, call_, seen)) return value_of_global(*used, call_);
  }
  for (Dwarf_Die host : shape_->outer) {
    const int tag = dwarf_tag(&host);
    std::vector<LocalName> locals;
    if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) add_locals(host, locals);
    if (const LocalName* local =
            find_first(locals, [&](const LocalName& each) { return each.name == name; }))
      return local->is_static ? value_of_global(local->die, call_) : value_in_host(*local);
    if (const auto used = call_.is_fortran ? find_used(host, name, call_, seen) : std::nullopt)
      return value_of_global(*used, call_);
  }
  return std::nullopt;
}

// A contained procedure, a lambda or an OpenMP region sees the variables of the function around it.
// They are in the nearest frame of that function.
Value Scope::value_in_host(const LocalName& local) const {
  const auto is_it = [&](const LocalName& each) {
    return declaration_of(each.die).addr == declaration_of(local.die).addr;
  };
  for (std::size_t depth = call_.depth; depth < call_.stack->frames.size(); ++depth) {
    const auto outer = Activation::at(*call_.stack, depth);
    for (const Scope& scope : outer ? at(*outer) : std::vector<Scope>()) {
      if (const LocalName* found = find_first(scope.shape().locals, is_it))
        return scope.value_of_local(*found);
    }
  }
  throw NotInScope(local.name);
}

// Of the namespaces and classes around the function, the innermost that has the name.
std::optional<Dwarf_Die> Scope::find_in_unit(std::string_view name) const {
  if (shape_->outer.empty()) return std::nullopt;
  auto [wanted, simple] = qualifier_and_name(name);
  const std::string_view around =
      wanted.starts_with("::") ? "" : std::string_view(shape_->qualifier);
  if (wanted.starts_with("::")) wanted.remove_prefix(2);
  std::optional<Dwarf_Die> best;
  std::size_t longest = 0;
  for (Dwarf_Die& each : globals_in_unit(shape_->outer.back(), simple, call_)) {
    const std::string own = qualifier_of(each);
    if (!own.ends_with(wanted) || !around.starts_with(own.substr(0, own.size() - wanted.size())) ||
        (best && own.size() <= longest))
      continue;
    best = each;
    longest = own.size();
  }
  return best;
}

std::optional<Value> find_global(std::string_view name, Reach reach, const Activation& call) {
  const auto [wanted, simple] = qualifier_and_name(name);
  for (const LoadedModule* module : described_modules(call)) {
    const Activation there{call.stack, call.depth, module};
    std::optional<Value> found;
    for (Dwarf_Die die : globals_in_module(simple, there)) {
      if (!ends_with_qualifier(qualifier_of(die), wanted) ||
          (reach != Reach::kAnywhere && dwarf_hasattr_integrate(&die, DW_AT_external) == 0))
        continue;
      const Value value = value_of_global(die, there);
      if (found && found->place().address() != value.place().address())
        throw Error("several files or modules have a variable `{}`, and none is in scope", name);
      found = value;
    }
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
