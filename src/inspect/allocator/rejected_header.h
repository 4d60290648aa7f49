// What glibc's abort says about the word before a freed pointer. It overwrites the pointer itself
// when it finds no block header there.
#pragma once

#include <optional>
#include <string_view>

#include "process/argument_flow.h"

namespace mpiwhy {

// False if glibc would not have ended with this message, had it been given the pointer.
bool fits_abort_message(Memory& memory, Address pointer, std::string_view message);

// munmap_chunk leaves a size and a start that it worked out from the header in registers, and the
// function that prints its message saves these registers. This is the one place in memory that
// gives both.
std::optional<Address> find_rejected_mapping(Process& process, const CallOnStack& call,
                                             std::string_view message);

}  // namespace mpiwhy
