// One call of a function: all that a DWARF expression may refer to.
#pragma once

#include <functional>

#include "image/dwarf_scopes.h"
#include "process/unwinder.h"

namespace mpiwhy {

struct ThreadStack {
  Code& code;
  const ThreadState& thread;
  std::span<const UnwoundFrame> frames;
  // Where this thread keeps a module's thread-local variables.
  std::function<std::optional<Address>(const LoadedModule&)> tls_block;
  // Set when a value needs a register that only a stop of the thread would show.
  bool lacked_register = false;
};

struct Activation {
  ThreadStack* stack = nullptr;
  std::size_t depth = 0;
  // Whose debug information is being read. For a global variable it need not be the frame's.
  const LoadedModule* module = nullptr;
  std::optional<Dwarf_Die> function;  // the real one, into which others may be inlined
  bool is_fortran = false;

  // Nothing if that frame has no debug information.
  static std::optional<Activation> at(ThreadStack& stack, std::size_t depth);

  Process& process() const { return stack->code.process(); }
  const UnwoundFrame& frame() const { return stack->frames[depth]; }
  std::uint64_t site() const { return module->file_address(frame().site()); }

  // By its DWARF number; of a vector register, the lowest word. Throws if it is unknown.
  std::uint64_t read_register(std::uint64_t number) const;

  // Where static data at this address of the file is in use. The loader may have bound a library's
  // variable to a copy in another module, and the library's own bytes are then stale.
  Address static_address(std::uint64_t file_address) const;
};

// Null without debug information. A system library's counts only if it has been unpacked already.
Dwarf* debug_information(const LoadedModule& module);

bool is_fortran_unit(Dwarf_Die& die);

}  // namespace mpiwhy
