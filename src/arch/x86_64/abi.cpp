#include "arch/x86_64/abi.h"

#include <elf.h>
#include <linux/audit.h>

#include <csignal>

#include "arch/long_double.h"
#include "arch/x86_64/decoder.h"
#include "arch/x86_64/features.h"
#include "arch/x86_64/idioms.h"
#include "arch/x86_64/registers.h"

namespace mpiwhy::x86_64 {
namespace {

using namespace std::string_view_literals;

constexpr auto kArguments = std::to_array<Register>({kRdi, kRsi, kRdx, kRcx, kR8, kR9});
constexpr auto kSystemCallArguments = std::to_array<Register>({kRdi, kRsi, kRdx, kR10, kR8, kR9});
constexpr auto kPageSizes = std::to_array<std::uint64_t>({4096});
constexpr auto kCallLengths = std::to_array<std::uint64_t>({5, 6});  // direct, and through a slot
constexpr auto kSelfPointers =
    std::to_array<InnerPointer>({{0, 0}, {16, 0}});  // tcbhead_t's tcb and self

// The kernel's user_regs_struct.
struct UserRegisters {
  std::uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
  std::uint64_t orig_rax, rip, cs, flags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};

// The kernel's rt_sigframe after its return address: a ucontext, then a siginfo.
struct SignalContext {
  std::array<std::uint64_t, 5> flags_link_and_stack;
  std::array<std::uint64_t, 15> other_registers;
  std::uint64_t rsp, rip, flags, segments, error, trap, old_mask, cr2;
  std::array<std::uint64_t, 10> floating_point_and_mask;
  std::array<char, 24> start_of_siginfo;
};

// The start of what fxsave writes.
struct FloatingPointState {
  std::uint16_t x87_control, x87_status;
  std::array<std::uint16_t, 10> tags_and_last_instruction;
  std::uint32_t mxcsr;
};

// All that it writes.
struct SavedVectors {
  std::array<char, 160> control_and_x87;
  std::array<std::array<std::uint64_t, 2>, 16> xmm;
  std::array<char, 96> reserved;
};

std::vector<std::uint64_t> parse_float_registers(Bytes bytes) {
  std::vector<std::uint64_t> words;
  if (const auto saved = load<SavedVectors>(bytes)) {
    for (const auto& each : saved->xmm) words.push_back(each[0]);
  }
  return words;
}

bool is_canonical(Address address) {
  constexpr std::uint64_t kEnd = 1ULL << 47U;
  return address.value() < kEnd || address.value() >= -kEnd;
}

// The x87's format, which has the digit before the point too.
long double parse_long_double(Bytes bytes) {
  const std::uint64_t digits = *load<std::uint64_t>(bytes) << 1U;
  return long_double_from(*load<std::uint16_t>(bytes, kWordSize),
                          std::ldexp(static_cast<long double>(digits), -64));
}

std::optional<RegisterSet> parse_register_set(Bytes bytes) {
  const auto user = load<UserRegisters>(bytes);
  if (!user) return std::nullopt;
  RegisterSet set{{user->rax, user->rdx, user->rcx, user->rbx, user->rsi, user->rdi, user->rbp,
                   user->rsp, user->r8, user->r9, user->r10, user->r11, user->r12, user->r13,
                   user->r14, user->r15, user->rip}};
  if (user->fs_base != 0) set.thread_pointer = Address(user->fs_base);
  if (const auto number = static_cast<int>(user->orig_rax); number >= 0) set.system_call = number;
  return set;
}

Trap::Kind kind_of_trap(std::uint64_t vector) {
  switch (vector) {
    case 0: return Trap::Kind::kDivideError;
    case 6: return Trap::Kind::kInvalidOpcode;
    case 12: return Trap::Kind::kStackFault;
    case 13: return Trap::Kind::kProtectionFault;
    case 14: return Trap::Kind::kPageFault;
    case 16:
    case 19: return Trap::Kind::kFloatingPoint;
    default: return Trap::Kind::kOther;
  }
}

Trap read_trap(Address /*context*/, Bytes frame) {
  constexpr std::uint64_t kWrite = 2;
  constexpr std::uint64_t kInstructionFetch = 16;
  const auto saved = *load<SignalContext>(frame);
  return {kind_of_trap(saved.trap), Address(saved.cr2), (saved.error & kWrite) != 0,
          (saved.error & kInstructionFetch) != 0, Address(saved.floating_point_and_mask[0])};
}

// Of the exceptions that are flagged and not masked, the kernel reports the first in this order.
std::optional<int> floating_point_code(Bytes state) {
  constexpr auto kExceptions = std::to_array<std::pair<unsigned, int>>({{0x1, FPE_FLTINV},
                                                                        {0x4, FPE_FLTDIV},
                                                                        {0x8, FPE_FLTOVF},
                                                                        {0x12, FPE_FLTUND},
                                                                        {0x20, FPE_FLTRES}});
  const auto saved = *load<FloatingPointState>(state);
  const unsigned raised = (saved.mxcsr & ~(saved.mxcsr >> 7U)) |
                          (saved.x87_status & ~static_cast<unsigned>(saved.x87_control));
  for (const auto& [bits, code] : kExceptions) {
    if ((raised & bits) != 0) return code;
  }
  return std::nullopt;
}

// TLS variant II: the blocks end at the thread pointer.
Range static_tls(Address thread_pointer, std::uint64_t size) {
  return {thread_pointer - std::min(size, thread_pointer.value()), thread_pointer};
}

// mov rax, slot; jmp [rax]
std::string jump_through(Address slot) {
  return fmt::format("\x48\xb8{}\xff\x20", as_text(bytes_of(slot)));
}

}  // namespace

constinit const Architecture kArchitecture{
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .audit_architecture = AUDIT_ARCH_X86_64,
    .usual_loader = "/lib64/ld-linux-x86-64.so.2",
    .cpuinfo_features = "flags",
    .page_sizes = kPageSizes,
    .address_space_end = (1ULL << 47U) - kPageSize,
    .is_valid_address = is_canonical,

    .register_names = kRegisterNames,
    .program_counter = kRip,
    .stack_pointer = kRsp,
    .frame_pointer = kRbp,
    .parse_register_set = parse_register_set,
    .first_float_register = kRip + 1,
    .float_registers_size = sizeof(SavedVectors),
    .parse_float_registers = parse_float_registers,
    .parse_long_double = parse_long_double,

    .arguments = kArguments,
    .result = kRax,
    .callee_saved = 1U << kRbx | 1U << kRbp | 1U << kR12 | 1U << kR13 | 1U << kR14 | 1U << kR15,
    .link_register = std::nullopt,
    .red_zone = 128,
    .libffi_callee = kR11,

    .system_call_number = kRax,
    .system_call_arguments = kSystemCallArguments,
    .system_call_length = 2,

    .pointer_relocation = R_X86_64_64,
    .data_slot_relocation = R_X86_64_GLOB_DAT,
    .copy_relocation = R_X86_64_COPY,
    .tls_module_relocation = R_X86_64_DTPMOD64,

    .mutex_size = 40,
    // The tid is in struct pthread, after tcbhead_t and a list link.
    .tls = {.dtv = 8,
            .tid = 720,
            .inner_pointers = kSelfPointers,
            .descriptor_alignment = 64,
            .static_tls = static_tls},
    .signal_frame = {.size = sizeof(SignalContext),
                     .stack_pointer = offsetof(SignalContext, rsp),
                     .program_counter = offsetof(SignalContext, rip),
                     .siginfo = offsetof(SignalContext, start_of_siginfo),
                     .read_trap = read_trap,
                     .floating_point_size = sizeof(FloatingPointState),
                     .floating_point_code = floating_point_code},
    .trap_signal = SIGILL,
    .watches_after_write = true,
    .aligns_vectors = true,

    .decode = decode,
    .name_instruction = name_instruction,
    .call_lengths = kCallLengths,
    .is_lazy_binder = is_lazy_binder,
    .frame_prologue = frame_prologue,
    .scan_for_addresses = scan_for_addresses,
    .patches = {.return_zero = "\x31\xc0\xc3"sv,                   // xor eax, eax; ret
                .return_no_thread = "\xb8\x40\x00\x00\x00\xc3"sv,  // mov eax, 64; ret
                // xor eax, eax; cmp [rdi], eax; je done; cmp dword [rdi+48], 16; ja done;
                // mov [rdi+48], eax; done: ret. Another library's mutex may have a pointer there.
                .clear_mpich_lock_count =
                    "\x31\xc0\x39\x07\x74\x09\x83\x7f\x30\x10\x77\x03\x89\x47\x30\xc3"sv,
                .without_entry_count = without_entry_count,
                .jump_through = jump_through},
};

}  // namespace mpiwhy::x86_64
