// What an interrupted instruction was trying to touch, worked out from its operands.
#pragma once

#include <optional>
#include <string>

#include "process/unwinder.h"
#include "snapshot/crash.h"

namespace mpiwhy {

struct FaultingAccess {
  Address address;
  std::optional<Access> access;
  bool misaligned = false;
};

// How the instruction touches the address. Nothing if it does not, or cannot be read.
std::optional<FaultingAccess> access_to(Code& code, const ThreadState& thread,
                                        const UnwoundFrame& frame, Address address);

// An access of the instruction's that the memory map forbids, for when the kernel names none.
std::optional<FaultingAccess> impossible_access(Code& code, const ThreadState& thread,
                                                const UnwoundFrame& frame);

// The pointer behind an access to the address, less the offsets that the code is seen to add to it.
std::optional<BasePointer> base_pointer_of(Code& code, const ThreadState& thread,
                                           const UnwoundFrame& frame, Address address);

// Completes "ADDRESS is ...": what is wrong with it, and what lies near.
std::string describe_bad_address(Process& process, Address address, std::optional<Access> access);

bool could_be_generated_code(Process& process, Address address);

}  // namespace mpiwhy
