// Several instances of mpiwhy may read a process at once. They take turns under a lock: the stops
// of one instance would seem to the others like a debugger's, or like a thread that was woken.
#pragma once

namespace mpiwhy {

// The turn lasts until `memory`, the process's open mem file, is closed. Throws if another mpiwhy
// keeps the process stopped for seconds, as when it has been suspended itself.
void wait_for_turn(int pid, int memory);

bool is_mpiwhy(int pid);

}  // namespace mpiwhy
