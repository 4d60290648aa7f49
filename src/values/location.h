// Evaluates the DWARF expressions that say where a variable is, and how large.
#pragma once

#include "values/activation.h"
#include "values/place.h"

namespace mpiwhy {

// The place that an attribute describes. `object` is the array descriptor that it may refer to.
// What is unknown throws only once it is read.
Place locate(Dwarf_Attribute attribute, const Activation& call, const Place& object = {});

// By its location, or its constant value.
Place place_of_variable(Dwarf_Die variable, const Activation& call);

// A bound, a stride or the like: a constant, an expression or a variable. Nothing if the entry has
// no such attribute; throws if it is unknown.
std::optional<std::int64_t> dynamic_number(Dwarf_Die& die, unsigned name, const Activation& call,
                                           const Place& object = {});

// The offset of a member or of a base class. That of a virtual base is read from the object.
std::int64_t member_offset(Dwarf_Die& member, const Activation& call, const Place& object);

}  // namespace mpiwhy
