// What the other hooks need to know of this thread's signals.
#pragma once

namespace mpiwhy::preload {

// Whether a handler of the program's has been run for a fault. It may be the one that calls exit.
bool has_faulted();

}  // namespace mpiwhy::preload
