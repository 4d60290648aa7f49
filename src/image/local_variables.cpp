#include "image/local_variables.h"

#include "image/dwarf_scopes.h"

namespace mpiwhy {
namespace {

constexpr int kMaxScopeDepth = 64;

std::optional<Dwarf_Op> single_operation(Dwarf_Die& die, unsigned name, std::uint64_t address) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_attr(&die, name, &attribute) == nullptr ||
      dwarf_getlocation_addr(&attribute, address, &operations, &count, 1) != 1 || count != 1)
    return std::nullopt;
  return *operations;
}

std::optional<Register> register_in(const Dwarf_Op& operation, unsigned first) {
  const unsigned number = operation.atom - first;
  return number <= DW_OP_reg31 - DW_OP_reg0 ? std::optional<Register>(number) : std::nullopt;
}

std::optional<LocalVariable> read_variable(Dwarf_Die& die, const Dwarf_Op& frame_base,
                                           std::uint64_t address) {
  const char* name = text_attribute(die, DW_AT_name);
  const auto place = single_operation(die, DW_AT_location, address);
  auto type = type_of(die);
  Dwarf_Word size = 0;
  if (name == nullptr || !place || !type || dwarf_peel_type(&*type, &*type) != 0 ||
      dwarf_aggregate_size(&*type, &size) != 0)
    return std::nullopt;
  LocalVariable variable{name, size};
  if (const auto holder = register_in(*place, DW_OP_reg0)) {
    variable.base = holder;
    variable.is_in_register = true;
    return variable;
  }
  variable.offset = static_cast<std::int64_t>(place->number);
  const bool is_in_frame = place->atom == DW_OP_fbreg;
  variable.base =
      is_in_frame ? register_in(frame_base, DW_OP_reg0) : register_in(*place, DW_OP_breg0);
  if (variable.base || (is_in_frame && frame_base.atom == DW_OP_call_frame_cfa)) return variable;
  return std::nullopt;
}

void collect_variables(Dwarf_Die& scope, const Dwarf_Op& frame_base, std::uint64_t address,
                       int depth, std::vector<LocalVariable>& variables) {
  for (Dwarf_Die& child : children_of(scope)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
      if (auto variable = read_variable(child, frame_base, address))
        variables.push_back(std::move(*variable));
    } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
               depth < kMaxScopeDepth && dwarf_haspc(&child, address) == 1) {
      collect_variables(child, frame_base, address, depth + 1, variables);
    }
  }
}

}  // namespace

std::vector<LocalVariable> local_variables(SourceLines& lines, std::uint64_t address) {
  auto unit = unit_at(lines.dwarf(), address);
  auto functions = unit ? functions_at(*unit, address) : std::vector<Dwarf_Die>();
  std::vector<LocalVariable> variables;
  if (functions.empty()) return variables;
  if (const auto frame_base = single_operation(functions.front(), DW_AT_frame_base, address))
    collect_variables(functions.front(), *frame_base, address, 0, variables);
  return variables;
}

}  // namespace mpiwhy
