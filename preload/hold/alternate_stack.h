// Gives each thread an alternate signal stack, since a stack overflow leaves no other on which to
// hold it. The program is shown only the alternate stacks that it has set up itself.
#pragma once

#include <csignal>
#include <cstdint>

namespace mpiwhy::preload {

bool is_our_stack(const stack_t& stack);

// Whether the address is on the stack that this thread started on, and not on a coroutine's.
bool is_on_thread_stack(std::uintptr_t address);

}  // namespace mpiwhy::preload
