// The original fault of a process, and the allocator call that it happened in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/frame.h"
#include "snapshot/module.h"
#include "snapshot/pointer.h"

namespace mpiwhy {

enum class Access : std::uint8_t { kRead, kWrite, kExecute };

// One place that a lost pointer may have come from, going by the code that led to the call.
struct PointerOrigin {
  enum class Kind : std::uint8_t {
    kUnknown,
    kBlock,     // the start of a block
    kFreed,     // a block that is already free
    kInterior,  // a block's address, moved
    kNoHeap,    // the stack, static data or a mapped file
  };

  Kind kind = Kind::kUnknown;
  std::optional<ModuleIndex> heap;
  std::string description;  // "the result of strdup(), called in libplugin.so"

  bool operator==(const PointerOrigin&) const = default;
};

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
  std::optional<HeapDamage> damage;    // the first in the running allocator's heap
  std::string pointer_found_by;        // if it was in no place that is sure to hold it
  std::vector<PointerOrigin> origins;  // of a lost pointer: one for each way that the code can take
  // An allocator that was called first, did not know the pointer and passed it on, as TBB does.
  std::optional<ModuleIndex> declined_by;
  // The pointer is the size field of this block, which the caller took for an aligned one.
  std::optional<Address> header_of;
};

// The state of the heaps at a crash. Only those of ptmalloc can be walked.
struct HeapCheck {
  bool was_made = false;
  std::vector<ModuleIndex> in_use;  // the allocators that have taken memory from the system
  std::vector<ModuleIndex> intact;  // those whose every block header was read, and is right
  std::optional<HeapDamage> damage;
  std::optional<Address> freed_twice;  // a block that is on the free lists more than once
  bool fault_is_in_hole = false;       // the faulting address is amid a heap, but not mapped

  bool is_damaged() const { return damage || freed_twice; }
};

// The pointer that a faulting instruction added its offset to.
struct BasePointer {
  std::uint64_t value = 0;
  bool is_as_loaded = false;  // straight from memory, so no offset has gone into it here
};

// The instruction that raised SIGILL, SIGTRAP or SIGFPE.
struct FaultingInstruction {
  enum class Kind : std::uint8_t {
    kOrdinary,
    kUndecodable,
    kTrap,  // it exists to end the program
    kIntegerDivision,
    kReturnCheck,  // of the signature of a return address
  };

  Kind kind = Kind::kOrdinary;
  std::string text;                      // its mnemonic, or its first bytes if it is undecodable
  std::optional<std::string> feature;    // the extension that it belongs to: "AVX512F"
  std::optional<bool> node_has_feature;  // known only for a live process
  std::optional<std::string> processor;  // the node's model name
  std::optional<std::int64_t> divisor;
};

// A call into another module, whose frame has another name: that function jumped on to it.
struct TailCall {
  std::size_t caller_depth = 0;
  std::string function;  // as the caller named it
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
  HeapCheck heaps;
  std::optional<BasePointer> base_pointer;
  // The crash is in this module's allocator, in code that has none of the family's names.
  std::optional<ModuleIndex> unnamed_allocator;
  bool address_allows_no_access = false;         // it is mapped, but cannot even be read
  bool address_is_invalid = false;               // no address of the architecture at all
  bool address_could_be_generated_code = false;  // in anonymous memory, apart from the stack
  std::optional<int> arithmetic_code;            // the si_code of a SIGFPE, such as FPE_INTDIV
  std::optional<FaultingInstruction> instruction;
  std::vector<TailCall> tail_calls;
  // The address was in a library that has been closed. Empty if its name is lost.
  std::optional<std::string> closed_library;
  bool is_in_forked_child = false;
  bool parent_keeps_address = false;   // it has marked that page with MADV_DONTFORK
  std::optional<Storage> indexed;      // the live block that the faulting access added an index to
  std::uint64_t static_tls_bytes = 0;  // about; each thread but the main one has them on its stack
};

// "SIGSEGV".
std::string signal_name(int number);

std::string_view name_of(Access access);

}  // namespace mpiwhy
