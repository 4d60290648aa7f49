#include "image/source_lines.h"

#include <algorithm>

#include "image/dwarf_scopes.h"
#include "image/symbol_index.h"

namespace mpiwhy {
namespace {

std::optional<std::string> function_name(Dwarf_Die& function) {
  const char* name = symbol_attribute(function);
  return name != nullptr ? std::optional(demangle(name)) : std::nullopt;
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
  std::vector<Dwarf_Die> functions = functions_at(unit, address);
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
  if (is_new) {
    if (auto unit = unit_at(dwarf_, address)) entry->second = read_places(*unit, address);
  }
  return entry->second;
}

}  // namespace mpiwhy
