// Sequences of A64 instructions that compilers, linkers and the kernel write. `Architecture`
// describes each.
#pragma once

#include "arch/architecture.h"

namespace mpiwhy::aarch64 {

bool is_lazy_binder(Bytes code);
bool is_signal_return(Bytes code);
std::optional<FramePrologue> frame_prologue(Bytes function);
void scan_for_addresses(Address start, Bytes code, const Architecture::AddressVisitor& visit);
std::optional<std::uint64_t> descriptor_size(Bytes pthread_self);
std::string without_entry_count(Bytes function);

}  // namespace mpiwhy::aarch64
