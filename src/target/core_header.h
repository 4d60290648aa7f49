// The start of a core: whether it is one that can be read, and if not, what it is.
#pragma once

#include <elf.h>

#include "base/bytes.h"

namespace mpiwhy {

// Throws unless the header is that of a core of a known architecture.
Elf64_Ehdr parse_core_header(Bytes start);

}  // namespace mpiwhy
