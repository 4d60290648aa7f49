// Reads a process's threads: their stacks, origins and waits.
#pragma once

#include <optional>
#include <vector>

#include "inspect/mpi/call_site.h"
#include "inspect/python/inspect_python.h"
#include "inspect/threads/stacks.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

class ThreadInspection {
 public:
  // Unwinds all threads. A sleeping thread is stopped only if that needs a register that no frame
  // has saved.
  ThreadInspection(Target& target, Code& code);

  // Each has one entry for each of the process's threads.
  const std::vector<UnwoundStack>& stacks() const { return stacks_; }
  const std::vector<std::optional<CallSite>>& mpi_sites() const { return sites_; }

  // Fills in the snapshot's threads, but for their MPI calls.
  void read(const Symbolizer& symbolizer, const PythonInspection& python, Snapshot& snapshot);

  // A live process has run on while its heap was read. This marks the threads that have left
  // their MPI call, and drops what was read of it: that may be the next call's.
  void check_calls_lasted(Snapshot& snapshot);

 private:
  void unwind_thread(std::size_t index);
  bool lacks_registers(std::size_t index) const;
  std::uint64_t fingerprint(std::size_t index, const Boxed<Wait>& wait);

  Target& target_;
  Code& code_;
  std::vector<UnwoundStack> stacks_;
  std::vector<std::optional<CallSite>> sites_;
};

}  // namespace mpiwhy
