#include "image/dwarf_scopes.h"

namespace mpiwhy {
namespace {

constexpr int kMaxNesting = 256;

// Collects the functions around the address, outermost first. A lambda's code is described inside
// a function that does not cover it, so only a search of `everything` finds that.
bool find_functions(Dwarf_Die& parent, std::uint64_t address, bool everything, int depth,
                    std::vector<Dwarf_Die>& functions) {
  Dwarf_Die child;
  if (depth > kMaxNesting || dwarf_child(&parent, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    const bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
    if ((is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&child, address) == 1) {
      if (is_function) functions.push_back(child);
      find_functions(child, address, false, depth + 1, functions);
      return true;
    }
    if ((everything || tag == DW_TAG_namespace || tag == DW_TAG_module) &&
        find_functions(child, address, everything, depth + 1, functions)) {
      return true;
    }
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

}  // namespace

std::optional<Dwarf_Die> unit_at(Dwarf* dwarf, std::uint64_t address) {
  Dwarf_Die unit;
  if (dwarf == nullptr) return std::nullopt;
  if (dwarf_addrdie(dwarf, address, &unit) != nullptr) return unit;
  // clang writes no .debug_aranges, which is all that libdw has looked in.
  Dwarf_CU* each = nullptr;
  while (dwarf_get_units(dwarf, each, &each, nullptr, nullptr, &unit, nullptr) == 0) {
    if (dwarf_haspc(&unit, address) == 1) return unit;
  }
  return std::nullopt;
}

std::vector<Dwarf_Die> functions_at(Dwarf_Die& unit, std::uint64_t address) {
  std::vector<Dwarf_Die> functions;
  Dwarf_Die full = split_unit_of(unit);
  if (!find_functions(full, address, false, 0, functions))
    find_functions(full, address, true, 0, functions);
  return functions;
}

Dwarf_Die split_unit_of(Dwarf_Die unit) {
  std::uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  return type == DW_UT_skeleton && split.addr != nullptr ? split : unit;
}

std::vector<Dwarf_Die> blocks_at(Dwarf_Die function, std::uint64_t address) {
  std::vector<Dwarf_Die> blocks = {function};
  for (std::size_t done = 0; done < blocks.size() && done < kMaxNesting; ++done) {
    for (Dwarf_Die& child : children_of(blocks[done])) {
      const int tag = dwarf_tag(&child);
      if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
          dwarf_haspc(&child, address) == 1) {
        blocks.push_back(child);
        break;
      }
    }
  }
  return blocks;
}

// Entries lie in the order of a walk, so the parent is the last child that starts before it.
std::vector<Dwarf_Die> parents_of(Dwarf_Die die) {
  std::vector<Dwarf_Die> parents;
  Dwarf_Die scope;
  if (dwarf_diecu(&die, &scope, nullptr, nullptr) == nullptr) return parents;
  while (scope.addr != die.addr && parents.size() < kMaxNesting) {
    parents.insert(parents.begin(), scope);
    if (dwarf_child(&parents.front(), &scope) != 0) break;
    for (Dwarf_Die next; dwarf_siblingof(&scope, &next) == 0 && next.addr <= die.addr;)
      scope = next;
  }
  return parents;
}

Dwarf_Die declaration_of(Dwarf_Die die) {
  for (const unsigned link : {DW_AT_abstract_origin, DW_AT_abstract_origin, DW_AT_specification})
    die = referenced_by(die, link).value_or(die);
  return die;
}

std::string qualifier_of(Dwarf_Die die) {
  std::string qualifier;
  for (Dwarf_Die& parent : parents_of(declaration_of(die))) {
    const int tag = dwarf_tag(&parent);
    const bool qualifies = tag == DW_TAG_namespace || tag == DW_TAG_module ||
                           tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
                           dwarf_hasattr(&parent, DW_AT_enum_class) != 0;
    if (const char* name = qualifies ? dwarf_diename(&parent) : nullptr)
      qualifier.insert(0, std::string(name) + "::");
  }
  return qualifier;
}

const char* declaring_file(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  std::uint8_t type = 0;
  Dwarf_Die unit;
  Dwarf_Die skeleton{};
  if (dwarf_formudata(dwarf_attr_integrate(&die, DW_AT_decl_file, &attribute), &index) != 0 ||
      dwarf_cu_info(attribute.cu, nullptr, &type, &unit, &skeleton, nullptr, nullptr, nullptr) != 0)
    return nullptr;
  if (type == DW_UT_split_compile && skeleton.addr != nullptr) unit = skeleton;
  Dwarf_Files* files = nullptr;
  return dwarf_getsrcfiles(&unit, &files, nullptr) == 0
             ? dwarf_filesrc(files, index, nullptr, nullptr)
             : nullptr;
}

const char* symbol_attribute(Dwarf_Die& die) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = text_attribute(die, attribute)) return name;
  }
  return nullptr;
}

const Dwarf_Op* only_operation(Dwarf_Attribute* attribute) {
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  return attribute != nullptr && dwarf_getlocation(attribute, &operations, &count) == 0 &&
                 count == 1
             ? operations
             : nullptr;
}

// Compilers write a negative number in a signed form, or in all 64 bits.
std::optional<std::int64_t> constant_in(Dwarf_Attribute& attribute) {
  Dwarf_Word value = 0;
  if (attribute.form == DW_FORM_sec_offset || attribute.form == DW_FORM_loclistx ||
      dwarf_formudata(&attribute, &value) != 0)
    return std::nullopt;
  return static_cast<std::int64_t>(value);
}

std::optional<Dwarf_Die> referenced_by(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die other;
  if (dwarf_formref_die(dwarf_attr(&die, name, &attribute), &other) == nullptr) return std::nullopt;
  return other;
}

const char* text_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

std::optional<Dwarf_Word> number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

std::optional<Dwarf_Die> type_of(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) == nullptr)
    return std::nullopt;
  return type;
}

std::vector<Dwarf_Die> children_of(Dwarf_Die& parent) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child))
    children.push_back(child);
  return children;
}

}  // namespace mpiwhy
