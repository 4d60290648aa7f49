#include "arch/aarch64/abi.h"

#include <elf.h>
#include <linux/audit.h>

#include <csignal>

#include "arch/aarch64/decoder.h"
#include "arch/aarch64/encoding.h"
#include "arch/aarch64/extensions.h"
#include "arch/aarch64/idioms.h"
#include "arch/aarch64/registers.h"
#include "arch/long_double.h"

namespace mpiwhy::aarch64 {
namespace {

using namespace std::string_view_literals;

constexpr auto kArguments = std::to_array<Register>({0, 1, 2, 3, 4, 5, 6, 7});
constexpr auto kPageSizes = std::to_array<std::uint64_t>({4096, 16384, 65536});
constexpr auto kCallLengths = std::to_array<std::uint64_t>({kInstructionSize});
// In struct pthread, specific[0] points to specific_1stblock.
constexpr auto kInnerPointers = std::to_array<InnerPointer>({{784, 272}});
constexpr std::uint64_t kTagBits = 0xffULL << 56U;

// The kernel's user_pt_regs.
struct UserRegisters {
  std::array<std::uint64_t, kPc + 1> general;
  std::uint64_t pstate;
};

using SavedVectors = std::array<std::array<std::uint64_t, 2>, 32>;

// The kernel's rt_sigframe: a siginfo, then a ucontext. That ends in a list of records, of which
// the first has the vector registers, and the second the syndrome if there has been a fault.
struct SignalContext {
  std::array<char, 128> siginfo;
  std::array<char, 176> flags_link_stack_and_mask;
  std::uint64_t fault_address;
  UserRegisters registers;
  std::uint64_t padding;
  std::uint32_t vectors_magic, vectors_size, fpsr, fpcr;
  SavedVectors vectors;
  std::uint32_t syndrome_magic, syndrome_size;
  std::uint64_t syndrome;
};

std::vector<std::uint64_t> parse_float_registers(Bytes bytes) {
  std::vector<std::uint64_t> words;
  if (const auto saved = load<SavedVectors>(bytes)) {
    for (const auto& each : *saved) words.push_back(each[0]);
  }
  return words;
}

// Linux gives a process 48 bits of address unless it asks for more. The tag is ignored.
bool is_translatable(Address address) {
  constexpr std::uint64_t kUnusedBits = 0xffULL << 48U;
  const std::uint64_t unused = address.value() & kUnusedBits;
  return unused == 0 || address.value() >= (kTagBits | kUnusedBits);
}

// IEEE's quadruple precision.
long double parse_long_double(Bytes bytes) {
  const auto [low, high] = *load<std::array<std::uint64_t, 2>>(bytes);
  return long_double_from(high >> 48U, std::ldexp(static_cast<long double>(high << 16U), -64) +
                                           std::ldexp(static_cast<long double>(low), -112));
}

std::optional<RegisterSet> parse_register_set(Bytes bytes) {
  const auto user = load<UserRegisters>(bytes);
  if (!user) return std::nullopt;
  RegisterSet set;
  std::copy(user->general.begin(), user->general.end(), set.registers.begin());
  return set;
}

// From the exception class in ESR_EL1. The kernel records none for an undefined instruction.
Trap read_trap(Address context, Bytes frame) {
  constexpr std::uint32_t kSyndromeMagic = 0x45535201;
  constexpr std::uint64_t kInstructionAbort = 0x20;
  constexpr std::uint64_t kMisalignedPc = 0x22;
  constexpr std::uint64_t kDataAbort = 0x24;
  constexpr std::uint64_t kFloatingPoint = 0x2c;
  constexpr std::uint64_t kWrite = 1U << 6U;
  const auto saved = *load<SignalContext>(frame);
  Trap trap{.kind = Trap::Kind::kInvalidOpcode,
            .floating_point_state = context + offsetof(SignalContext, vectors)};
  if (saved.syndrome_magic != kSyndromeMagic) return trap;
  const std::uint64_t kind = saved.syndrome >> 26U & 0x3fU;
  trap.kind = kind == kFloatingPoint ? Trap::Kind::kFloatingPoint : Trap::Kind::kOther;
  if (kind != kDataAbort && kind != kInstructionAbort && kind != kMisalignedPc) return trap;
  trap.kind = Trap::Kind::kPageFault;
  trap.was_instruction_fetch = kind != kDataAbort;
  trap.was_write = kind == kDataAbort && (saved.syndrome & kWrite) != 0;
  trap.address = Address(kind == kDataAbort ? saved.fault_address : saved.registers.general[kPc]);
  return trap;
}

// Few processors can trap on a floating-point exception. One that does leaves no flag set.
std::optional<int> floating_point_code(Bytes /*state*/) { return std::nullopt; }

// TLS variant I: the blocks follow two words at the thread pointer.
Range static_tls(Address thread_pointer, std::uint64_t size) {
  return {thread_pointer + 2 * kWordSize, thread_pointer + 2 * kWordSize + size};
}

// ldr x16, slot; ldr x16, [x16]; br x16; slot: ...
std::string jump_through(Address slot) {
  return fmt::format("{}{}", "\x70\x00\x00\x58\x10\x02\x40\xf9\x00\x02\x1f\xd6"sv,
                     as_text(bytes_of(slot)));
}

}  // namespace

constinit const Architecture kArchitecture{
    .name = "AArch64",
    .elf_machine = EM_AARCH64,
    .audit_architecture = AUDIT_ARCH_AARCH64,
    .usual_loader = "/lib/ld-linux-aarch64.so.1",
    .cpuinfo_features = "Features",
    .page_sizes = kPageSizes,
    .address_space_end = 1ULL << 48U,
    .tag_bits = kTagBits,
    .is_valid_address = is_translatable,

    .register_names = kRegisterNames,
    .program_counter = kPc,
    .stack_pointer = kSp,
    .frame_pointer = kX29,
    .parse_register_set = parse_register_set,
    .thread_pointer_note = NT_ARM_TLS,
    .first_float_register = 64,
    .float_registers_size = sizeof(SavedVectors),
    .parse_float_registers = parse_float_registers,
    .parse_long_double = parse_long_double,

    .arguments = kArguments,
    .result = kX0,
    .callee_saved = (1ULL << kX30) - (1ULL << kX19),
    .link_register = kX30,
    .signs_return_addresses = true,
    .red_zone = 0,
    .libffi_callee = kX9,

    .system_call_number = kX8,
    .system_call_arguments = std::span(kArguments).first(6),
    .system_call_length = kInstructionSize,
    .rewinds_system_calls = true,

    .pointer_relocation = R_AARCH64_ABS64,
    .data_slot_relocation = R_AARCH64_GLOB_DAT,
    .copy_relocation = R_AARCH64_COPY,
    .tls_module_relocation = R_AARCH64_TLS_DTPMOD,
    .tls_descriptor_relocation = R_AARCH64_TLSDESC,

    .mutex_size = 48,
    // The tid is in struct pthread, after 24 unused words and a list link.
    .tls = {.dtv = 0,
            .tid = 208,
            .inner_pointers = kInnerPointers,
            .descriptor_alignment = 16,
            .descriptor_size = descriptor_size,
            .static_tls = static_tls},
    .signal_frame = {.size = sizeof(SignalContext),
                     .stack_pointer = offsetof(SignalContext, registers) + kSp * kWordSize,
                     .program_counter = offsetof(SignalContext, registers) + kPc * kWordSize,
                     .siginfo = offsetof(SignalContext, siginfo),
                     .read_trap = read_trap,
                     .floating_point_size = 0,
                     .floating_point_code = floating_point_code,
                     .is_return = is_signal_return,
                     .registers = offsetof(SignalContext, registers)},
    .trap_signal = SIGTRAP,
    .aligns_vectors = false,

    .decode = decode,
    .name_instruction = name_instruction,
    .call_lengths = kCallLengths,
    .has_one_instruction_length = true,
    .keeps_frame_pointer = true,
    .counts_cases_from_label = true,
    .splits_addresses = true,
    .is_lazy_binder = is_lazy_binder,
    .frame_prologue = frame_prologue,
    .scan_for_addresses = scan_for_addresses,
    .patches = {.return_zero = "\x00\x00\x80\xd2\xc0\x03\x5f\xd6"sv,       // mov x0, 0; ret
                .return_no_thread = "\x00\x08\x80\xd2\xc0\x03\x5f\xd6"sv,  // mov x0, 64; ret
                // ldr w1, [x0]; cbz w1, done; ldr w1, [x0, 56]; cmp w1, 16; b.hi done;
                // str wzr, [x0, 56]; done: mov x0, 0; ret
                .clear_mpich_lock_count =
                    "\x01\x00\x40\xb9\xa1\x00\x00\x34\x01\x38\x40\xb9\x3f\x40\x00\x71"
                    "\x48\x00\x00\x54\x1f\x38\x00\xb9\x00\x00\x80\xd2\xc0\x03\x5f\xd6"sv,
                .without_entry_count = without_entry_count,
                .jump_through = jump_through},
};

}  // namespace mpiwhy::aarch64
