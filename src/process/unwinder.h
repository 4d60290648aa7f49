// Walks a thread's stack, keeping the callee-saved registers of each frame.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "process/code.h"

namespace mpiwhy {

struct UnwoundFrame {
  const Architecture* architecture = nullptr;
  Registers registers;
  std::optional<Address> frame_address;  // the CFA: the caller's stack pointer
  bool interrupted = false;              // it was running, so pc is no return address
  bool is_signal_return = false;         // the kernel's frame under a handler; a context is at sp

  Address pc() const { return Address(registers[architecture->program_counter].value_or(0)); }
  Address sp() const { return Address(registers[architecture->stack_pointer].value_or(0)); }
  // An address inside the instruction that it is executing. A return address may lie past the end
  // of the function.
  Address site() const { return interrupted || is_signal_return ? pc() : pc() - 1; }
};

struct UnwoundStack {
  std::vector<UnwoundFrame> frames;        // the innermost frames, innermost first
  std::vector<Address> deeper;             // the return addresses of the remaining frames
  std::optional<std::string> cut_because;  // set unless the outermost frame was reached
  bool smashed = false;                    // a return address was overwritten
};

// The instruction that the frame is at, or the call that it waits in. Null if there is none.
const Instruction* instruction_of(Code& code, const UnwoundFrame& frame);

UnwoundStack unwind(Code& code, const Registers& registers);

}  // namespace mpiwhy
