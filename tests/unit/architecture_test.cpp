// The x86-64 row, against the host's own headers and against known machine code.
#include "arch/architecture.h"

#include <elf.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <ucontext.h>

#include "arch/x86_64/registers.h"

namespace mpiwhy {
namespace {

using namespace std::string_view_literals;

const Architecture& x86() { return *architecture_of(EM_X86_64); }

TEST(Architecture, AMachineInNoRowHasNone) {
  EXPECT_EQ(architecture_of(EM_386), nullptr);
  EXPECT_EQ(x86().name, "x86-64");
}

#ifdef __x86_64__
TEST(Architecture, ReadsRegistersAsTheHostLaysThemOut) {
  user_regs_struct user{};
  user.r15 = 15;
  user.rdi = 5;
  user.rip = 16;
  user.rsp = 7;
  user.fs_base = 4096;
  user.orig_rax = SYS_futex;
  const RegisterSet set = x86().parse_register_set(bytes_of(user)).value();
  EXPECT_EQ(set.registers[x86_64::kR15], 15);
  EXPECT_EQ(set.registers[x86().arguments[0]], 5);
  EXPECT_EQ(set.registers[x86().program_counter], 16);
  EXPECT_EQ(set.registers[x86().stack_pointer], 7);
  EXPECT_EQ(set.thread_pointer, Address(4096));
  EXPECT_EQ(x86().system_call_name(set.system_call.value()), "futex");
  EXPECT_FALSE(x86().parse_register_set(bytes_of(user).first(sizeof user - 1)));
}

TEST(Architecture, ReadsASignalFrameAsTheHostLaysItOut) {
  ucontext_t context{};
  context.uc_mcontext.gregs[REG_RSP] = 7;
  context.uc_mcontext.gregs[REG_RIP] = 16;
  context.uc_mcontext.gregs[REG_TRAPNO] = 14;
  context.uc_mcontext.gregs[REG_ERR] = 6;
  context.uc_mcontext.gregs[REG_CR2] = 40;
  const SignalFrameLayout& layout = x86().signal_frame;
  EXPECT_EQ(load<std::uint64_t>(bytes_of(context), layout.stack_pointer), 7);
  EXPECT_EQ(load<std::uint64_t>(bytes_of(context), layout.program_counter), 16);
  EXPECT_EQ(layout.siginfo, offsetof(ucontext_t, uc_sigmask) + 8);  // the kernel's mask is shorter
  const Trap trap = layout.read_trap(Address(), bytes_of(context));
  EXPECT_EQ(trap.kind, Trap::Kind::kPageFault);
  EXPECT_EQ(trap.address, Address(40));
  EXPECT_TRUE(trap.was_write);
  EXPECT_FALSE(trap.was_instruction_fetch);
}
#endif

TEST(Architecture, AResultIsConstantOnlyIfNothingOverwritesIt) {
  EXPECT_EQ(constant_result(x86(), "\xb8\x22\0\0\0\xc3"sv /* mov eax, 34; ret */), 34);
  EXPECT_EQ(constant_result(x86(), "\x31\xc0\xc3"sv /* xor eax, eax; ret */), 0);
  EXPECT_FALSE(constant_result(x86(), "\xb8\x27\0\0\0\x0f\x05\xc3"sv /* getpid */));
}

TEST(Architecture, OnlyTheLoadOfUcxsEntryCountIsPatched) {
  // push rbx; mov eax, [rdi+8]; lea edx, [rax+1]
  EXPECT_EQ(x86().patches.without_entry_count("\x53\x8b\x47\x08\x8d\x50\x01"sv),
            "\x53\x31\xc0\x90");
  EXPECT_EQ(x86().patches.without_entry_count("\x53\x8b\x47\x08\xc3"sv), "");
}

}  // namespace
}  // namespace mpiwhy
