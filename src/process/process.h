// One stop of one process: its memory, and the modules that are loaded in it.
#pragma once

#include <optional>
#include <vector>

#include "process/module.h"
#include "target/memory.h"
#include "target/target.h"

namespace mpiwhy {

class Process {
 public:
  Process(Target& target, ImageStore& images);

  const ProcessState& state() const { return state_; }
  const Architecture& architecture() const { return *state_.architecture; }
  Memory& memory() { return memory_; }
  const std::vector<LoadedModule>& modules() const { return modules_; }

  const LoadedModule* module_at(Address address) const;
  std::optional<Address> auxiliary(std::uint64_t type) const;
  bool is_code(Address address) const;
  // A saved return address without its signature. If that is not mapped, the word is left as it is.
  Address return_address(std::uint64_t word) const;

  // Code and constants from the module's file, to the end of their segment. Empty for anything
  // that the process could have written: a file's copy of that would be a lie.
  Bytes constant_bytes(Address address) const;

  // A C string of the process, or of its module's file, since a core lacks constants.
  std::optional<std::string> string_at(Address address, std::size_t max_length);

  // Whether mmap may have put something there, now or earlier.
  bool could_be_mapped(Address address) const;
  bool is_on_main_stack(Address address) const { return memory_.main_stack().contains(address); }

  // The thread's own stack, wherever its stack pointer is now.
  std::optional<Range> stack_of(const ThreadState& thread) const;

 private:
  const ProcessState& state_;
  Memory memory_;
  std::vector<LoadedModule> modules_;
  std::vector<std::pair<Range, const LoadedModule*>> extents_;  // sorted
};

}  // namespace mpiwhy
