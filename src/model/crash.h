// The original fault of a process, and the allocator call that it happened in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/frame.h"
#include "model/module.h"
#include "model/pointer.h"

namespace mpiwhy {

enum class Access : std::uint8_t { kRead, kWrite, kExecute };

struct AllocatorCall {
  std::string symbol;  // the function that the caller called
  ModuleIndex provider = 0;
  std::optional<ModuleIndex> heap;  // the allocator that was running
  std::optional<ModuleIndex> caller;
  std::optional<Frame> caller_frame;
  bool caller_left_no_frame = false;  // it made a tail call; caller_frame is the one before it
  std::optional<Pointer> pointer;     // the argument of free, realloc or delete
  bool pointer_is_exact = true;  // false if it was read again from memory that may have changed
  std::string pointer_unknown_because;
  std::optional<HeapDamage> damage;  // the first in the running allocator's heap
};

struct Crash {
  int signal = 0;
  int tid = 0;
  Frame frame;
  std::optional<Address> address;
  std::optional<Access> access;
  std::optional<std::string> address_is;  // "not mapped", "read-only data of libc.so.6"
  bool address_is_mapped_file = false;
  bool misaligned = false;
  bool raised_by_itself = false;       // by abort() or raise(), not by a faulting instruction
  bool caught = false;                 // a signal handler ran before the process died
  std::optional<std::string> handler;  // its module, while its frames are still on the stack
  std::optional<std::string> abort_message;

  Address stack_pointer;
  std::optional<Range> stack;  // the thread's own stack, if it was running on that
  bool stack_smashed = false;

  std::optional<AllocatorCall> allocator_call;
};

// "SIGSEGV".
std::string signal_name(int number);

std::string_view name_of(Access access);

}  // namespace mpiwhy
