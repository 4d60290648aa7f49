// glibc's thread-local storage: thread control blocks, and the DTVs that list their TLS blocks.
#pragma once

#include <map>
#include <optional>

#include "process/process.h"
#include "snapshot/pointer.h"

namespace mpiwhy {

struct TlsHit {
  TlsBlock block;
  bool is_static = false;  // beside the control block, and not from malloc
};

// Also finds the blocks of threads that have ended, whose stacks glibc keeps for reuse.
std::optional<TlsHit> find_tls_block(Process& process, Address address);

// The static TLS of a thread, with some room to spare.
Range static_tls_of(const Process& process, Address thread_pointer);

// The tid that glibc keeps there, as the process itself knows it; 0 if the thread has ended.
// Nothing if that is no control block.
std::optional<int> tid_in_control_block(Memory& memory, Address control);

// Our tids, by those that the process itself uses inside its pid namespace.
std::map<int, int> tids_by_own_number(Process& process);

// The given thread's, else any thread's, else one found in memory: a thread that was not stopped
// does not show its own.
std::optional<Address> some_thread_pointer(Process& process, int preferred_tid);

}  // namespace mpiwhy
