// All that the engine knows of a processor and of its Linux ABI, as one value. Each architecture
// has a folder here, and a row in architecture.cpp. All are 64-bit and little-endian.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "arch/instruction.h"
#include "base/bytes.h"

namespace mpiwhy {

// What a core's NT_PRSTATUS note, or ptrace, says of a thread.
struct RegisterSet {
  Registers registers;
  std::optional<Address> thread_pointer;
  std::optional<int> system_call;
};

// The processor's record of a thread's latest fault.
struct Trap {
  enum class Kind : std::uint8_t {
    kPageFault,
    kProtectionFault,  // raises SIGSEGV without an address
    kStackFault,       // raises SIGBUS without an address
    kInvalidOpcode,
    kDivideError,  // a thread that has never faulted may have this too
    kFloatingPoint,
    kOther,
  };

  Kind kind = Kind::kOther;
  // These three are for a page fault.
  Address address;
  bool was_write = false;
  bool was_instruction_fetch = false;
  Address floating_point_state;  // where the kernel has saved it
};

// What the kernel saves before it runs a signal handler. Offsets count from the stack pointer of
// the frame that the handler returns to.
struct SignalFrameLayout {
  std::uint64_t size;
  std::uint64_t stack_pointer;
  std::uint64_t program_counter;
  std::uint64_t siginfo;
  Trap (*read_trap)(Address context, Bytes frame);  // is given `size` bytes
  // The si_code of a floating-point trap, from that many bytes of the saved state.
  std::uint64_t floating_point_size;
  std::optional<int> (*floating_point_code)(Bytes state);
  // Set where the code that a handler returns to has no unwind table. The registers are then saved
  // at this offset, in DWARF's order.
  bool (*is_return)(Bytes code) = nullptr;
  std::uint64_t registers = 0;
};

struct InstructionName {
  std::string mnemonic;
  std::string feature;       // empty if every processor of the architecture has it
  std::string cpuinfo_flag;  // the feature's, without underscores
  bool is_always_illegal = false;
  bool checks_return_address = false;  // Some processors trap if its signature does not fit.
};

// A word of an object that points into the object itself. Both are offsets.
struct InnerPointer {
  std::uint64_t at;
  std::uint64_t to;
};

// glibc's descriptor of a thread, which a pthread_t points to, and its thread-local storage.
struct TlsLayout {
  std::uint64_t dtv;                             // from the thread pointer
  std::uint64_t tid;                             // in the descriptor
  std::span<const InnerPointer> inner_pointers;  // by which a descriptor is known
  std::uint64_t descriptor_alignment;
  // Set if the descriptor ends at the thread pointer, and does not start there.
  std::optional<std::uint64_t> (*descriptor_size)(Bytes pthread_self) = nullptr;
  Range (*static_tls)(Address thread_pointer, std::uint64_t size);
};

// The start of a function that saves its caller's frame pointer and the return address side by
// side, and points the frame pointer at the pair.
struct FramePrologue {
  std::uint64_t length;
  std::uint64_t frame_address;  // the CFA, counted from the frame pointer
};

// Machine code that takes the place of a function's in a replica.
struct ReplicaPatches {
  std::string_view return_zero;
  std::string_view return_no_thread;        // a pthread_t that is not null, and is no thread's
  std::string_view clear_mpich_lock_count;  // the second word after a locked mutex; returns 0
  // The start of ucp_worker_progress, changed to read its count of entries as 0. Empty if it has
  // none.
  std::string (*without_entry_count)(Bytes function);
  std::string (*jump_through)(Address slot);  // to the function whose address is there
};

struct Architecture {
  using AddressVisitor = std::function<void(Address instruction, Address taken)>;

  std::string_view name;
  std::uint16_t elf_machine;
  std::uint32_t audit_architecture;  // AUDIT_ARCH_*, by which libseccomp knows its system calls
  std::string_view usual_loader;
  std::string_view cpuinfo_features;          // the name of their line in /proc/cpuinfo
  std::span<const std::uint64_t> page_sizes;  // the usual one first
  std::uint64_t address_space_end;            // of a process that has not asked for more
  std::uint64_t tag_bits = 0;                 // of a pointer to data, which the processor ignores
  bool (*is_valid_address)(Address address);

  // Registers. The names are the debuggers'.
  std::span<const std::string_view> register_names;
  Register program_counter;  // has the highest number
  Register stack_pointer;
  Register frame_pointer;
  std::optional<RegisterSet> (*parse_register_set)(Bytes bytes);
  std::optional<std::uint32_t> thread_pointer_note;  // in a core, if that set lacks it
  // The lowest word of each vector register, from a core's NT_FPREGSET note, ptrace or a signal
  // frame. The first has this DWARF number.
  Register first_float_register;
  std::uint64_t float_registers_size;
  std::vector<std::uint64_t> (*parse_float_registers)(Bytes bytes);
  long double (*parse_long_double)(Bytes bytes);  // is given 16

  // Calls.
  std::span<const Register> arguments;
  Register result;
  std::uint64_t callee_saved;             // one bit for each register
  std::optional<Register> link_register;  // without one, a call pushes its return address
  bool signs_return_addresses = false;    // in the bits that no address uses
  std::uint64_t red_zone;  // how far below its stack pointer a function may keep data
  Register libffi_callee;  // libffi's assembly code calls through this

  // System calls.
  Register system_call_number;
  std::span<const Register> system_call_arguments;
  std::uint64_t system_call_length;
  // A thread that stops in a call then does not show its number. It is set back to the call's
  // instruction, or else is past it, with the result in place of the first argument.
  bool rewinds_system_calls = false;

  // Relocation types.
  std::uint32_t pointer_relocation;     // of a pointer in ordinary data, outside the GOT
  std::uint32_t data_slot_relocation;   // of a GOT slot with a variable's address
  std::uint32_t copy_relocation;        // of a library's variable that the program holds
  std::uint32_t tls_module_relocation;  // of a module's index in the DTV

  std::optional<std::uint32_t> tls_descriptor_relocation;  // where compilers use those instead

  std::uint64_t mutex_size;  // of glibc's pthread_mutex_t
  TlsLayout tls;
  SignalFrameLayout signal_frame;
  int trap_signal;                   // what __builtin_trap raises
  bool watches_after_write = false;  // `--heap=guard` uses only such watchpoints
  bool aligns_vectors;  // some of its instructions fault on a vector that is not aligned

  // Machine code.
  std::optional<Instruction> (*decode)(Address address, Bytes code);
  std::optional<InstructionName> (*name_instruction)(Bytes code);
  std::span<const std::uint64_t> call_lengths;  // of the common calls, the direct call first
  bool has_one_instruction_length = false;
  bool keeps_frame_pointer = false;  // also in optimized code
  // A jump table's distances count from a label in the code, and not from the table.
  bool counts_cases_from_label = false;
  bool splits_addresses = false;       // one instruction has the page, and a later one the offset
  bool (*is_lazy_binder)(Bytes code);  // the part of a PLT entry that has the loader bind its slot
  std::optional<FramePrologue> (*frame_prologue)(Bytes function);
  // A quick search for instructions that put an address in a register. It may report false ones.
  void (*scan_for_addresses)(Address start, Bytes code, const AddressVisitor& visit);
  ReplicaPatches patches;

  // The general registers are those with a lower number than this.
  Register general_count() const { return program_counter; }
  bool is_callee_saved(Register number) const { return (callee_saved >> number & 1U) != 0; }
  bool survives_call(Register number) const {
    return is_callee_saved(number) || number == stack_pointer;
  }
  bool locates_frame(std::optional<Register> number) const {
    return number == stack_pointer || number == frame_pointer;
  }
  Address untagged(Address pointer) const { return Address(pointer.value() & ~tag_bits); }
  std::uint64_t pushed_by_call() const { return link_register ? 0 : kWordSize; }
  std::optional<std::string> system_call_name(int number) const;
};

// Null if the machine is in no row.
const Architecture* architecture_of(std::uint16_t elf_machine);

// That of live processes, and of the replica.
const Architecture& host_architecture();
std::uint64_t host_page_size();

// What the function returns, if it does nothing but return a constant.
std::optional<int> constant_result(const Architecture& architecture, Bytes function);

}  // namespace mpiwhy
