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

// Where this thread keeps the module's thread-local variables.
std::optional<Address> tls_block_of(Process& process, const ThreadState& thread,
                                    const LoadedModule& module);

// The size of one thread's static TLS, plus a margin.
std::uint64_t static_tls_size(const Process& process);

// The tid in the descriptor that a pthread_t points to, as the process itself knows it; 0 if the
// thread has ended. Nothing if that is no descriptor.
std::optional<int> tid_in_descriptor(Memory& memory, Address descriptor);
// The same, from an address inside the descriptor.
std::optional<int> tid_of_descriptor_around(Memory& memory, Address address);

// Maps each tid inside the process's pid namespace to the tid that we see.
std::map<int, int> tids_by_own_number(Process& process);

// The preferred thread's thread pointer, else any other thread's. A thread that was not stopped
// does not show it, so the last resort is a search of the memory for a control block.
std::optional<Address> some_thread_pointer(Process& process, int preferred_tid);

}  // namespace mpiwhy
