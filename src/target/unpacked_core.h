// A core is read out of order, so a core that is compressed, or comes through a pipe, is copied
// first.
#pragma once

#include "base/file.h"
#include "target/unpacker.h"

namespace mpiwhy {

// The copy has no name, and holes where the core has zeros. Throws if it is no core, or finds no
// room.
RegularFile unpack_core(Unpacker& bytes);

}  // namespace mpiwhy
