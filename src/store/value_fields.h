// The stored fields of the program's variables.
#pragma once

#include "snapshot/values.h"
#include "store/fields.h"

namespace mpiwhy {

MPIWHY_STORED_ENUM(Variable::Kind,
                   "unknown, integer, real, word, text, pointer, null, absent, array, other");
MPIWHY_STORED_ENUM(Variable::Role, "in-condition, in-use, unset");
MPIWHY_STORED(Variable, name, kind, text, extent, first_nan, digest, role, is_on_line, declared_at);
MPIWHY_STORED(FrameValues, tid, function, file, line, source, unquoted_because, variables);
MPIWHY_STORED_ENUM(BadAccess::Kind,
                   "null, wild, freed, absent, out-of-bounds, far-index, zero-divisor");
MPIWHY_STORED(BadAccess, kind, base, index, dimension, is_the_fault);
MPIWHY_STORED(Printed, variable, place, may_lag);
MPIWHY_STORED(Values, frames, bad_accesses, printed);

}  // namespace mpiwhy
