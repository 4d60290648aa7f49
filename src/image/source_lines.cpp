#include "image/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>

#include "image/symbol_index.h"

namespace mpiwhy {
namespace {

constexpr int kMaxNesting = 256;

std::optional<Dwarf_Die> unit_at(Dwarf* dwarf, std::uint64_t address) {
  Dwarf_Die unit;
  if (dwarf_addrdie(dwarf, address, &unit) != nullptr) return unit;
  // clang writes no .debug_aranges, which is all that libdw has looked in.
  Dwarf_CU* each = nullptr;
  while (dwarf_get_units(dwarf, each, &each, nullptr, nullptr, &unit, nullptr) == 0) {
    if (dwarf_haspc(&unit, address) == 1) return unit;
  }
  return std::nullopt;
}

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

std::optional<std::string> function_name(Dwarf_Die& function) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = text_attribute(function, attribute)) return demangle(name);
  }
  return std::nullopt;
}

SourcePlace place_in(Dwarf_Die& unit, const char* file, int line) {
  if (file == nullptr || line <= 0) return {};
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  const bool needs_folder = file[0] != '/' && folder != nullptr && folder[0] == '/';
  return {std::nullopt, needs_folder ? std::string(folder) + "/" + file : file, line};
}

SourcePlace call_site(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  const auto file = number_attribute(inlined, DW_AT_call_file);
  const auto line = number_attribute(inlined, DW_AT_call_line);
  if (!file || !line || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  return place_in(unit, dwarf_filesrc(files, *file, nullptr, nullptr), static_cast<int>(*line));
}

std::vector<SourcePlace> read_places(Dwarf_Die& unit, std::uint64_t address) {
  SourcePlace place;
  if (Dwarf_Line* row = dwarf_getsrc_die(&unit, address)) {
    int line = 0;
    dwarf_lineno(row, &line);
    place = place_in(unit, dwarf_linesrc(row, nullptr, nullptr), line);
  }
  std::vector<Dwarf_Die> functions;
  if (!find_functions(unit, address, false, 0, functions)) {
    find_functions(unit, address, true, 0, functions);
  }
  if (functions.empty()) return {place};
  std::reverse(functions.begin(), functions.end());
  std::vector<SourcePlace> places;
  for (Dwarf_Die& function : functions) {
    place.function = function_name(function);
    places.push_back(place);
    if (dwarf_tag(&function) != DW_TAG_inlined_subroutine) break;
    place = call_site(unit, function);
  }
  return places;
}

}  // namespace

SourceLines::SourceLines(ElfFile& file)
    : dwarf_(dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr)) {}

SourceLines::~SourceLines() { dwarf_end(dwarf_); }

const std::vector<SourcePlace>& SourceLines::at(std::uint64_t address) {
  const auto [entry, is_new] = places_.try_emplace(address);
  if (is_new && dwarf_ != nullptr) {
    if (auto unit = unit_at(dwarf_, address)) entry->second = read_places(*unit, address);
  }
  return entry->second;
}

}  // namespace mpiwhy
