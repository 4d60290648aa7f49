// Sequences of x86-64 instructions that compilers and linkers write. `Architecture` describes each.
#pragma once

#include "arch/architecture.h"

namespace mpiwhy::x86_64 {

bool is_lazy_binder(Bytes code);
std::optional<FramePrologue> frame_prologue(Bytes function);
void scan_for_addresses(Address start, Bytes code, const Architecture::AddressVisitor& visit);
std::string without_entry_count(Bytes function);

}  // namespace mpiwhy::x86_64
