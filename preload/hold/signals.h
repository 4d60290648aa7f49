// What the other hooks need to know of this thread's signals.
#pragma once

namespace mpiwhy::preload {

// Whether one of the program's handlers has run for a fault. That handler may be calling exit.
bool has_faulted();

}  // namespace mpiwhy::preload
