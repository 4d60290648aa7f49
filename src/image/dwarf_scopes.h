// What the readers of DWARF share: the unit and the functions around an address.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpiwhy {

std::optional<Dwarf_Die> unit_at(Dwarf* dwarf, std::uint64_t address);

// With -gsplit-dwarf a unit has only the lines, and its entries are in another file. This gives
// that file's unit, or else the unit itself.
Dwarf_Die split_unit_of(Dwarf_Die unit);

// Outermost first; all but the first were inlined.
std::vector<Dwarf_Die> functions_at(Dwarf_Die& unit, std::uint64_t address);

// The function, and then the blocks and inlined calls in it around the address.
std::vector<Dwarf_Die> blocks_at(Dwarf_Die function, std::uint64_t address);

// Innermost first, ending with its unit.
std::vector<Dwarf_Die> parents_of(Dwarf_Die die);
// Where it was first declared: a definition stands outside its class, and a copy anywhere.
Dwarf_Die declaration_of(Dwarf_Die die);
// The namespaces, classes or module that it is declared in: "solver::Mesh::".
std::string qualifier_of(Dwarf_Die die);

// Null if it is unknown. libdw's own function aborts on an entry of a split unit.
const char* declaring_file(Dwarf_Die& die);

// Both are null if it has none.
const char* text_attribute(Dwarf_Die& die, unsigned name);
const char* symbol_attribute(Dwarf_Die& die);  // its linkage name, or else its name
// Null unless the attribute is there, and is an expression of one operation.
const Dwarf_Op* only_operation(Dwarf_Attribute* attribute);
std::optional<std::int64_t> constant_in(Dwarf_Attribute& attribute);
std::optional<Dwarf_Die> referenced_by(Dwarf_Die& die, unsigned name);
std::optional<Dwarf_Word> number_attribute(Dwarf_Die& die, unsigned name);
std::optional<Dwarf_Die> type_of(Dwarf_Die& die);
std::vector<Dwarf_Die> children_of(Dwarf_Die& parent);

}  // namespace mpiwhy
