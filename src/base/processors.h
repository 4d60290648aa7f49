// The processors that mpiwhy works on.
#pragma once

#include <cstddef>

namespace mpiwhy {

// How many threads are worth starting.
std::size_t usable_processors();

// For an mpiwhy that a launcher has started, and bound to one core.
void use_all_processors();

}  // namespace mpiwhy
