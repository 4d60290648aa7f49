// Finds a condition variable from the futex that its waiter sleeps on.
#pragma once

#include <optional>

#include "process/code.h"

namespace mpiwhy {

// `library` holds the code that waits. Nothing if the memory there does not fit its layout.
std::optional<Address> condition_variable_around(Code& code, const LoadedModule& library,
                                                 Address futex, bool is_destroyed);

}  // namespace mpiwhy
