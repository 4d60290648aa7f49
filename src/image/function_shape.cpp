#include "image/function_shape.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "image/dwarf_scopes.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxTypesVisited = 400;
constexpr int kMaxIndirections = 4;

bool is_pointer_tag(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
         tag == DW_TAG_rvalue_reference_type;
}

bool is_structure_tag(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

// "pointer to 4-byte integer". Structures are compared apart, since one side may lack them.
std::string kind_of_type(std::optional<Dwarf_Die> type, int depth = 0) {
  if (!type || dwarf_peel_type(&*type, &*type) != 0) return "void";
  const int tag = dwarf_tag(&*type);
  if (depth < kMaxIndirections && (is_pointer_tag(tag) || tag == DW_TAG_array_type))
    return "pointer to " + kind_of_type(type_of(*type), depth + 1);
  if (tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) return "object";
  return fmt::format("{}-byte {}", dwarf_bytesize(&*type),
                     number_attribute(*type, DW_AT_encoding) == DW_ATE_float ? "real" : "integer");
}

// Breadth first, so that the bound leaves out the remote ones.
std::map<std::string, TypeLayout> reachable_layouts(std::vector<Dwarf_Die> queue) {
  std::map<std::string, TypeLayout> layouts;
  std::set<std::string> ambiguous;  // DWARF names lack their namespaces.
  std::set<Dwarf_Off> seen;
  for (std::size_t next = 0; next < queue.size() && seen.size() < kMaxTypesVisited; ++next) {
    Dwarf_Die die = queue[next];
    if (!seen.insert(dwarf_dieoffset(&die)).second) continue;
    const char* name = dwarf_diename(&die);
    if (dwarf_tag(&die) == DW_TAG_typedef && dwarf_peel_type(&die, &die) != 0) continue;
    if (!is_structure_tag(dwarf_tag(&die))) {
      if (const auto inner = type_of(die)) queue.push_back(*inner);
      continue;
    }
    if (const char* own = dwarf_diename(&die)) name = own;
    TypeLayout layout{number_attribute(die, DW_AT_byte_size).value_or(0)};
    for (Dwarf_Die& member : children_of(die)) {
      const auto offset = number_attribute(member, DW_AT_data_member_location);
      if (!offset) continue;
      queue.push_back(member);
      if (const char* member_name = dwarf_diename(&member))
        layout.members.emplace_back(member_name, *offset);
    }
    if (name == nullptr || layout.bytes == 0) continue;
    const auto [known, is_new] = layouts.try_emplace(name, layout);
    if (!is_new && known->second != layout) ambiguous.insert(name);
  }
  for (const std::string& name : ambiguous) layouts.erase(name);
  return layouts;
}

}  // namespace

std::optional<FunctionShape> function_shape(SourceLines& lines, std::uint64_t entry) {
  auto unit = unit_at(lines.dwarf(), entry);
  auto functions = unit ? functions_at(*unit, entry) : std::vector<Dwarf_Die>();
  if (functions.empty()) return std::nullopt;
  Dwarf_Die& function = functions.front();
  FunctionShape shape;
  int line = 0;
  if (const char* file = declaring_file(function);
      file != nullptr && dwarf_decl_line(&function, &line) == 0)
    shape.declared_at = fmt::format("{}:{}", base_name(file), line);
  std::vector<Dwarf_Die> typed = {function};
  for (Dwarf_Die& child : children_of(function)) {
    if (dwarf_tag(&child) == DW_TAG_formal_parameter) typed.push_back(child);
  }
  for (Dwarf_Die& each : typed) shape.signature.push_back(kind_of_type(type_of(each)));
  shape.types = reachable_layouts(std::move(typed));
  return shape;
}

}  // namespace mpiwhy
