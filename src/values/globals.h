// Finds what is declared outside functions: variables, enumerators, classes and Fortran modules.
// A search of a whole file is slow, so it is made only for what the file's symbols say is there.
#pragma once

#include "values/value.h"

namespace mpiwhy {

// The variables and enumerators of this unqualified name in one unit. Definitions come first.
std::vector<Dwarf_Die> globals_in_unit(Dwarf_Die unit, std::string_view name,
                                       const Activation& call);

// Those that have storage, in any unit of the activation's module.
const std::vector<Dwarf_Die>& globals_in_module(std::string_view name, const Activation& call);

// Its value. A declaration is followed to its definition.
Value value_of_global(Dwarf_Die die, Activation call);

// Those that have debug information, the activation's first.
std::vector<const LoadedModule*> described_modules(const Activation& call);

// The same object, with the definition of the class that its own unit only declares.
std::optional<Value> with_class_definition(const Value& declared);
// The module itself, unless it is only declared here.
std::optional<Dwarf_Die> find_fortran_module(Dwarf_Die declaration, const Activation& call);

}  // namespace mpiwhy
